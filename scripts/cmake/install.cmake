# The installed tree. The command and the library find each other by relative paths, so the folders
# are bin/ and lib/ on every system, and the tree can be moved.
include(CMakePackageConfigHelpers)

add_library(ranktrace_c_api INTERFACE)
target_include_directories(ranktrace_c_api INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/api> $<INSTALL_INTERFACE:include>)
target_link_libraries(ranktrace_c_api INTERFACE ${CMAKE_DL_LIBS})
set_target_properties(ranktrace_c_api PROPERTIES EXPORT_NAME ranktrace)
set_target_properties(ranktrace_command PROPERTIES EXPORT_NAME command)

# A dependency outside the system's folders is found where it was at the build. DT_RPATH wins over
# the job's LD_LIBRARY_PATH, which a watcher inherits; DT_RUNPATH would not.
set_target_properties(ranktrace_command PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
target_link_options(ranktrace_command PRIVATE LINKER:--disable-new-dtags)

install(TARGETS ranktrace_c_api ranktrace_command EXPORT ranktrace RUNTIME DESTINATION bin)
install(TARGETS ranktrace LIBRARY DESTINATION lib)
install(FILES api/ranktrace.h DESTINATION include)
install(DIRECTORY api/schema/ DESTINATION share/ranktrace OPTIONAL FILES_MATCHING PATTERN *.json)
install(FILES LICENSE THIRD_PARTY.md DESTINATION share/doc/ranktrace)
if(RANKTRACE_BUNDLE)
  install(DIRECTORY ${RANKTRACE_BUNDLE}/ DESTINATION . USE_SOURCE_PERMISSIONS)
endif()

set(package ${PROJECT_BINARY_DIR}/package)
configure_package_config_file(scripts/cmake/ranktrace-config.cmake.in ${package}/ranktrace-config.cmake
  INSTALL_DESTINATION lib/cmake/ranktrace NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(${package}/ranktrace-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${package}/ DESTINATION lib/cmake/ranktrace)
install(EXPORT ranktrace NAMESPACE ranktrace:: FILE ranktrace-targets.cmake
  DESTINATION lib/cmake/ranktrace)

# In a wheel the tree is the Python package's folder, which is not on the PATH.
if(SKBUILD)
  add_subdirectory(cli/shim)
endif()
