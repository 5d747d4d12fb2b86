/* A library for shapes.c. Builds differ in the name and the size of one frame. */
#ifndef PLUGIN_NAME
#define PLUGIN_NAME plugin
#define PLUGIN_FRAME_BYTES 8
#endif

void plugin_enter(void (*work)(void));

static __attribute__((noinline)) void PLUGIN_NAME(void (*work)(void))
{
    volatile char frame[PLUGIN_FRAME_BYTES];

    frame[0] = 0;
    work();
    frame[1] = frame[0];
}

void plugin_enter(void (*work)(void))
{
    PLUGIN_NAME(work);
    __asm__ volatile("");
}
