// Preloaded into a process, this makes its file systems lack locks, and tells how it starts MPI.

#include <dlfcn.h>

#include <cerrno>
#include <cstdio>

extern "C" int flock(int /*descriptor*/, int /*operation*/) {
  errno = ENOSYS;
  return -1;
}

// NOLINTNEXTLINE(readability-identifier-naming): the name is MPI's.
extern "C" int MPI_Init_thread(int* count, char*** words, int level, int* provided) {
  std::fprintf(stderr, "MPI thread level %d\n", level);
  return reinterpret_cast<decltype(&MPI_Init_thread)>(dlsym(RTLD_NEXT, "MPI_Init_thread"))(count, words, level,
                                                                                           provided);
}
