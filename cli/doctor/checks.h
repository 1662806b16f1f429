/* The checks that make up foreread doctor. */
#pragma once

#include <sys/types.h>

#include "cli/shared/snapshot.h"

/* Whose point of view the checks take: a running process, or one that would be started here. */
struct patient {
    pid_t pid;        /* 0 if it is not running */
    const char *root; /* what to put before its absolute paths */
    struct settings settings;
    struct server server; /* as its library has recorded, if that could be read */
};

/* settings.c. The first two fill in the settings; false means that one is bad. */
bool check_environment(struct patient *patient, char *const *environment);
void check_recorded_settings(struct patient *patient, const struct state_settings *recorded,
                             char *const *environment);
void check_preload(const struct patient *patient, char *const *environment);
void show_settings(const struct patient *patient);

/* state.c */
bool check_state_is_absolute(const char *path);
void check_state_path(const struct patient *patient, const char *path);
void check_internal_faults(uint64_t faults);
void check_state_file(int fd, const char *path, const struct patient *patient);

/* process.c */
void check_process(struct patient *patient);

/* postgres.c. The check says nothing of other programs. */
bool is_postgres_server(pid_t pid);
void check_postgres(const struct patient *patient);
/* Returns false, and says what follows from that, if the library stays out of such a server. */
bool check_server_is_known(struct server server);
void check_next_start(const struct patient *patient);

/* cluster_environment.c. `in_full` also shows the settings that it gives. */
void check_cluster_environment(const char *path, bool in_full);
void check_all_cluster_environments(void);

/* prospects.c. It watches the server for that long, and ends by saying whether it could gain. */
void check_prospects(const char *conninfo, double seconds);

/* advice.c */
void check_waits(const struct snapshot *snapshot, enum mode mode);
void check_unseen_waits(const struct process_view *process);
void check_scouts(enum scout_setting setting, uint64_t sent, enum obstacle obstacle);

/* program.c */
void check_library(void);
/* Returns false, and says nothing, if the file is no program. */
bool check_program(const char *path, const char *name);

/* kernel.c */
void check_io_uring(const struct patient *patient);
/* `viewer` is the process whose mounts lead to the path. Only one `asked` about is a problem. */
void check_storage(const char *path, const char *name, pid_t viewer, bool asked);
bool is_in_memory(int fd);
