// For LD_PRELOAD: each open and read of a path with "/slow/" in it waits, as on a network disk.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kDescriptors = 1 << 16 };

// A program reaches these through ctypes.
atomic_long slow_microseconds = 5000, slow_reads, slow_bytes, slow_most_at_once;

static atomic_long waiting;
static atomic_bool is_slow[kDescriptors];

static void delay(void) {
  const long now = ++waiting;
  if (now > slow_most_at_once) slow_most_at_once = now;
  if (slow_microseconds) usleep(slow_microseconds);
  --waiting;
}

static void delay_read(int file, size_t size) {
  if (file >= 0 && file < kDescriptors && is_slow[file]) ++slow_reads, slow_bytes += size, delay();
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int), slow = strstr(path, "/slow/") != NULL;
  va_end(rest);
  if (slow) delay();
  const int file = syscall(SYS_openat, AT_FDCWD, path, flags, mode);
  if (file >= 0 && file < kDescriptors) is_slow[file] = slow;
  return file;
}

int close(int file) {
  if (file >= 0 && file < kDescriptors) is_slow[file] = 0;
  return syscall(SYS_close, file);
}

ssize_t read(int file, void* out, size_t size) {
  delay_read(file, size);
  return syscall(SYS_read, file, out, size);
}

ssize_t pread(int file, void* out, size_t size, off_t offset) {
  delay_read(file, size);
  return syscall(SYS_pread64, file, out, size, offset);
}

int open64(const char*, int, ...) __attribute__((alias("open")));
ssize_t pread64(int, void*, size_t, off64_t) __attribute__((alias("pread")));
