# Lets the same sources build on glibc 2.28.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #include <sys/syscall.h>
  #include <unistd.h>
  int main() { return gettid() + SYS_pidfd_getfd; }" RANKTRACE_HAS_NEW_GLIBC)
if(NOT RANKTRACE_HAS_NEW_GLIBC)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include \"${PROJECT_SOURCE_DIR}/common/old_glibc.h\">")
endif()
