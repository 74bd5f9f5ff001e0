/* Counts the threads that are at work with the driver, so that the process can wait for them. */
#pragma once

/* Counts this thread as working until gp_end_work(). The first call in a process also runs
 * `on_first_work`. A helper thread may pass NULL if the thread that started it is working. */
void gp_begin_work(void (*on_first_work)(void));
void gp_end_work(void);

/* Returns when no thread is at work, or after 1 s if the driver hangs. */
void gp_wait_for_working_threads(void);
