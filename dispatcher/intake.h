/* The consumer of the job topics: its partitions, and their commits. */
#pragma once

#include "common/member/member.h"

struct intake;

int intake_new(struct event_base *base, const struct settings *settings, struct member *member,
               struct intake **intake, struct error *error);

/* Commits a last time and leaves the group, if Kafka is there. It blocks, so the loop has ended. Accepts
 * NULL. */
void intake_destroy(struct intake *intake);

/* Joins the group once it can, and admits what it can. */
void intake_resume(struct intake *intake);

/* See group_suspect_stray(). */
void intake_suspect_stray(struct intake *intake);

/* See group_suspect_forgotten_stray(). */
void intake_note_data_loss(struct intake *intake);

/* Records that Kafka had deleted when this dispatcher came to read them. */
uint64_t intake_count_deleted(const struct intake *intake);

/* The partition's window has room again, or it has a new veto. */
void intake_refresh(struct intake *intake, const char *partition);

/* Asks Redis what has finished, in every partition. */
void intake_refresh_all(struct intake *intake);
bool intake_is_waiting_for_redis(const struct intake *intake);

/* See partition_list_position(). The list is the caller's. */
rd_kafka_topic_partition_list_t *intake_positions(const struct intake *intake);

int intake_check_health(const struct intake *intake, struct error *error);
