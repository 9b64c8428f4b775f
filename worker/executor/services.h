/* The services that jobs use. main() opens them, and they outlive the executor. */
#pragma once

struct services {
    struct runtime *runtime;
    struct endpoints *endpoints; /* NULL unless the operator has asked for them */
    struct blobs *blobs;
    struct network *network;
    struct packages *packages;
    struct languages *languages;
};
