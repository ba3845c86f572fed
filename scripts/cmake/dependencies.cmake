# What the command is built on. The library needs none of it.
find_package(CLI11 QUIET)
find_package(fmt QUIET)
find_package(nlohmann_json QUIET)
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(LIBDW QUIET IMPORTED_TARGET libdw libelf)
  pkg_check_modules(ZSTD QUIET IMPORTED_TARGET libzstd)
endif()
# conda-forge keeps it among the compiler's own libraries.
find_library(LIBIBERTY iberty PATHS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})

# Names all that is missing at once, since pip shows only this message and then starts afresh.
function(ranktrace_require_dependencies)
  set(results CLI11_FOUND fmt_FOUND nlohmann_json_FOUND PKG_CONFIG_FOUND LIBDW_FOUND ZSTD_FOUND
    LIBIBERTY)
  set(names CLI11 fmt nlohmann_json pkg-config libdw libzstd libiberty)
  set(packages libcli11-dev libfmt-dev nlohmann-json3-dev pkg-config libdw-dev libzstd-dev
    libiberty-dev)
  set(missing "")
  set(to_install "")
  foreach(result name package IN ZIP_LISTS results names packages)
    if(NOT ${result})
      list(APPEND missing ${name})
      string(APPEND to_install " ${package}")
    endif()
  endforeach()
  if(missing)
    list(JOIN missing ", " missing)
    message(FATAL_ERROR " ranktrace cannot be built without ${missing}.\n"
      " On Debian or Ubuntu: apt-get install${to_install}\n"
      " Elsewhere, or without root: scripts/wheel needs only micromamba.")
  endif()
endfunction()

ranktrace_require_dependencies()
