/* What tells this boot of the node from any other. */
#pragma once

/* For the caller to free; NULL if the kernel does not say. */
char *boot_read_id(void);
