/*
 * Names the flow of a record: one session, or a tenant's stateless jobs with the same needs.
 *
 * Redis stores where each flow continues under this name, so the function is a stored format. A record that
 * changed its flow would be lost or run twice. The name therefore depends on no setting and on no rule of
 * validation, and a need that a later release adds must not enter it.
 */
#pragma once

#include "common/base/slice.h"

enum {
    TENANT_NAME_SIZE = 17,
    FLOW_NAME_SIZE = 2 * TENANT_NAME_SIZE,
};

/* TENANT:FLOW, where each is a hash in hexadecimal. TENANT alone names the tenant's shared flow. */
struct flow_key {
    char name[FLOW_NAME_SIZE];
};

/* Accepts any bytes, and an absent slice. It is far cheaper than parsing the job. */
struct flow_key flow_key_of(struct slice record);
