/*
 * The subcommands, each of which has its own folder. Each gets its own name as argv[0], and
 * returns the exit status.
 */
#pragma once

int run_command(int argc, char **argv);
int stats_command(int argc, char **argv);
int top_command(int argc, char **argv);
int mode_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int trial_command(int argc, char **argv);
