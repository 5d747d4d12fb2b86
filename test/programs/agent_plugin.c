/* A library that uses the agent, for agent_loader.c. */
#include <phasor.h>

void plugin_work(void);

void plugin_work(void)
{
    PHASOR_SCOPE("plugin");
}
