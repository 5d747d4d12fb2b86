/* Turns a batch of samples into a closed window. It reads no clock, file or device. */
#pragma once

#include "model/batch.h"

/* What is learned from one window to the next. */
struct attribution;

struct attribution *attribution_new(void);
void attribution_free(struct attribution *attribution);

/* Takes the batch's window, and returns it with its code and GPU rows filled in. */
struct window *attribution_close(struct attribution *attribution, struct batch *batch);

/* Adds the usage rows, once the code rows have their states and energy. */
void attribution_sum(struct window *window);
