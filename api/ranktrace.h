/* ranktrace's API for C and C++. There is nothing to link but libdl, before glibc 2.34: the calls
 * find the preloaded library, and do nothing without it. Any thread may make them. */
#ifndef RANKTRACE_H
#define RANKTRACE_H

/* NOLINTBEGIN: this is C. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* What the library exports as `ranktrace_api_1`. Use the functions below. */
struct ranktrace_api {
  int (*is_recording)(void);
  void (*step)(int64_t number);
  int (*print_exception)(void);
};

static inline const struct ranktrace_api* ranktrace_find_api(void) {
  static const struct ranktrace_api absent = {NULL, NULL, NULL};
  static const struct ranktrace_api* known;
  const struct ranktrace_api* api = __atomic_load_n(&known, __ATOMIC_ACQUIRE);
  if (api == NULL) {
    void* program = dlopen(NULL, RTLD_LAZY);
    void* symbol = program == NULL ? NULL : dlsym(program, "ranktrace_api_1");
    memcpy(&api, &symbol, sizeof symbol);
    if (api == NULL) {
      (void)dlerror(); /* The program must not find our error there. */
      api = &absent;
    }
    __atomic_store_n(&known, api, __ATOMIC_RELEASE);
  }
  return api;
}

/* 1 if this process is being recorded as a rank, which it is from MPI_Init or its first NCCL
 * communicator on. Else 0. */
static inline int ranktrace_is_recording(void) {
  const struct ranktrace_api* api = ranktrace_find_api();
  return api->is_recording != NULL && api->is_recording();
}

/* Says that this rank now begins a step, so that a verdict can end with "in step 4,812". */
static inline void ranktrace_step(int64_t number) {
  const struct ranktrace_api* api = ranktrace_find_api();
  if (api->step != NULL) api->step(number);
}

/* In a C++ catch block, prints the exception to stderr with the stack of its throw. The job's
 * verdict stays as it is. Returns 1 if it printed, and 0 if the caller should print it instead. */
static inline int ranktrace_print_exception(void) {
  const struct ranktrace_api* api = ranktrace_find_api();
  return api->print_exception != NULL && api->print_exception();
}
/* NOLINTEND */

#endif
