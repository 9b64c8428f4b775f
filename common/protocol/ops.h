/* The operations. A new one is a row here, its shape in validation/, its handler and its schema. */
#pragma once

#include "common/protocol/shape.h"

enum op_trait {
    OP_RUNS_PROGRAM = 1 << 0,   /* its result has output, an exit code and usage */
    OP_CREATES_ON_USE = 1 << 1, /* makes a session that never existed, unless `create` is false */
    OP_STARTS_AFRESH = 1 << 2,  /* makes a session, even if one of that name has ended */
    OP_ENDS_SESSION = 1 << 3,   /* ok where the session is gone already */
    OP_KILLS = 1 << 4,          /* cancels its session's running and queued jobs */
    OP_CONTROL = 1 << 5,        /* takes no slot, and belongs on the control topic */
    OP_ASKS_CLUSTER = 1 << 6,   /* is about no single session, so the dispatcher answers it */
    OP_HAS_LANGUAGE = 1 << 7,   /* has the default language if it names none */
    OP_NO_SANDBOX = 1 << 8,     /* any worker does it without a sandbox, whatever session it names */
    OP_HAS_SCOPE = 1 << 9,      /* binds its `scope` to its session */
};

/* OP(symbol, name, traits). The symbol gives `symbol_shape` and the worker's `symbol_handler`. */
#define EACH_OP(OP)                                                               \
    OP(run, "run", OP_RUNS_PROGRAM | OP_CREATES_ON_USE | OP_HAS_LANGUAGE)         \
    OP(exec, "exec", OP_RUNS_PROGRAM | OP_CREATES_ON_USE)                         \
    OP(install, "install", OP_RUNS_PROGRAM | OP_CREATES_ON_USE | OP_HAS_LANGUAGE) \
    OP(session_create, "session.create", OP_STARTS_AFRESH)                        \
    OP(session_get, "session.get", 0)                                             \
    OP(session_renew, "session.renew", OP_CONTROL)                                \
    OP(session_destroy, "session.destroy", OP_ENDS_SESSION)                       \
    OP(session_kill, "session.kill", OP_ENDS_SESSION | OP_KILLS | OP_CONTROL)     \
    OP(session_list, "session.list", OP_CONTROL | OP_ASKS_CLUSTER)                \
    OP(cluster_status, "cluster.status", OP_CONTROL | OP_ASKS_CLUSTER)            \
    OP(cancel, "cancel", OP_CONTROL | OP_ASKS_CLUSTER)                            \
    OP(file_write, "file.write", OP_CREATES_ON_USE)                               \
    OP(file_read, "file.read", 0)                                                 \
    OP(file_stat, "file.stat", 0)                                                 \
    OP(file_list, "file.list", 0)                                                 \
    OP(file_mkdir, "file.mkdir", 0)                                               \
    OP(file_chmod, "file.chmod", 0)                                               \
    OP(file_remove, "file.remove", 0)                                             \
    OP(file_link, "file.link", 0)                                                 \
    OP(file_move, "file.move", 0)                                                 \
    OP(file_resolve, "file.resolve", 0)                                           \
    OP(file_import, "file.import", OP_CREATES_ON_USE | OP_HAS_SCOPE)              \
    OP(file_export, "file.export", OP_HAS_SCOPE)                                  \
    OP(mount_add, "mount.add", OP_CREATES_ON_USE)                                 \
    OP(mount_remove, "mount.remove", 0)                                           \
    OP(blob_put, "blob.put", OP_NO_SANDBOX)                                       \
    OP(blob_get, "blob.get", OP_NO_SANDBOX)                                       \
    OP(process_start, "process.start", OP_CREATES_ON_USE)                         \
    OP(process_write, "process.write", OP_CONTROL)                                \
    OP(process_read, "process.read", OP_CONTROL)                                  \
    OP(process_resize, "process.resize", OP_CONTROL)                              \
    OP(process_signal, "process.signal", OP_CONTROL)                              \
    OP(process_list, "process.list", OP_CONTROL)                                  \
    OP(endpoint_open, "endpoint.open", 0)                                         \
    OP(endpoint_close, "endpoint.close", 0)

#define AS_OP_ID(symbol, name, traits) OP_ID_##symbol,
enum op_id {
    EACH_OP(AS_OP_ID) OP_COUNT,
};

struct op {
    enum op_id id;
    unsigned traits;
    const char *name;
};

extern const struct op op_table[OP_COUNT];

const struct op *op_find(const char *name);
