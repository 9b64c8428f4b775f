/* Writes Prometheus's text format. Names are given without their prefix `sandq_`. */
#pragma once

#include "common/base/buffer.h"

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Starts a metric. `type` is counter, gauge or histogram. */
void expose_heading(struct buffer *text, const char *name, const char *type, const char *help);

/* Writes one series. `labels` is NULL, or comes from LABELS(name, value, ...). */
void expose_value(struct buffer *text, const char *name, const char *const *labels, double value);

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Writes a whole metric without labels. It is a counter if its name ends in _total, and else a gauge. */
void expose_single(struct buffer *text, const char *name, const char *help, double value);
