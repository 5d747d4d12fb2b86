/* Who may pause and resume, and for how long. */
#pragma once

#include "http/routes.h"

/* Takes for=, name= and until=. */
route_function pause_routes_pause;
/* Takes name= and all=. */
route_function pause_routes_resume;
