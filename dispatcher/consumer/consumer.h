/* Consumes the job topics: it drives the assigned partitions, and commits their offsets. */
#pragma once

#include "common/member/member.h"

struct job_consumer;

int consumer_new(struct cluster_member *member, struct job_consumer **consumer, struct error *error);

/* Commits a last time and leaves the group. It blocks, so call it after the loop. Accepts NULL. */
void consumer_destroy(struct job_consumer *consumer);

/* Joins the group once it can, and admits what it can. */
void consumer_resume(struct job_consumer *consumer);

/* Another dispatcher's lease has ended, or was lost with Redis's data. See group_plan_rebalance(). */
void consumer_note_reclaim(struct job_consumer *consumer);
void consumer_note_data_loss(struct job_consumer *consumer);

/* Counts the records that Kafka's retention deleted before this dispatcher read them. */
uint64_t consumer_count_deleted(const struct job_consumer *consumer);

/* A flow of the partition has room again, or there is a new cancel filter. */
void consumer_refresh(struct job_consumer *consumer, const char *partition);

/* Asks Redis what has finished, in every partition. */
void consumer_refresh_all(struct job_consumer *consumer);
bool consumer_is_waiting_for_redis(const struct job_consumer *consumer);

/* Lists each partition with partition_count_admitted() as its offset. The caller owns the list. */
partition_list *consumer_positions(const struct job_consumer *consumer);

int consumer_check_health(const struct job_consumer *consumer, struct error *error);
