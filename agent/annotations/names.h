/* Keeps one copy of each name that a program registers, however often it does. */
#pragma once

/* Equal texts give one address, which stays valid. NULL for NULL, and without memory. */
__attribute__((visibility("hidden"))) const char *names_keep(const char *text);
