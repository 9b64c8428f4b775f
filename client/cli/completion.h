/* What the shells' completion scripts ask, as `sandq --complete WORD...`. */
#pragma once

/* Prints what the last word may become, one a line, each with a tab and its meaning if it has one. */
void completion_print(int count, char *const *words);
