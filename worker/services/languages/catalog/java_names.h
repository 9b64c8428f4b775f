/* Java wants its file named after the public class, and is started by the name of a class. */
#pragma once

#include "common/base/slice.h"

struct java_names {
    char *file; /* App.java: always a short, plain file name */
    char *main; /* a.b.App, or a.b.App$Inner */
};

/* The code may be any bytes. If it is not Java, it gets names with which javac can report that. */
struct java_names java_names_of(struct slice code);

void java_names_release(struct java_names *names);
