/* Counts the threads that are at work with the driver, so that the process can wait for them. */
#pragma once

/* Calls `on_first_work` the first time in a process. It may be NULL in a thread that was started
 * by one that has called this already. */
void gp_begin_work(void (*on_first_work)(void));
void gp_end_work(void);

/* Returns when no thread is at work, or after 1 s if the driver hangs. */
void gp_wait_for_working_threads(void);
