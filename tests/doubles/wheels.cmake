# What a double needs to stand in for a library of NVIDIA's wheels, under an unmodified torch.

# Python binds all of torch's imports at once. So each of these functions that the target does not
# define becomes one that says so, and returns `failure`.
function(add_unsimulated_functions target failure)
  set(names ${ARGN})
  list(REMOVE_DUPLICATES names)
  list(TRANSFORM names REPLACE ".+" "UNSIMULATED(\\0)")
  list(JOIN names "\n" rows)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${target}_unsimulated.c)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/unsimulated.c.in ${source} @ONLY)
  add_library(${target}_unsimulated OBJECT ${source})
  target_compile_options(${target}_unsimulated PRIVATE -O0 -g0)
  target_link_libraries(${target} PRIVATE ${target}_unsimulated)
endfunction()

# Gives the target the exports of each installed library of that name. It also gets the same path
# under doubles/wheels, since torch looks for some libraries along Python's path.
function(stand_in_for_wheels target file failure)
  set(packages lib/python3*/site-packages)
  file(GLOB libraries ${PROJECT_SOURCE_DIR}/.venv/${packages}/nvidia/*/lib/${file}
                      ${PROJECT_SOURCE_DIR}/.venvs/torch-*/${packages}/nvidia/*/lib/${file})
  set(names)
  foreach(library IN LISTS libraries)
    execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${library}
                    OUTPUT_VARIABLE symbols ERROR_QUIET)
    string(REGEX MATCHALL " [TW] _*(cu|nccl)[A-Za-z0-9_]+" functions "${symbols}")
    list(TRANSFORM functions REPLACE " [TW] " "")
    list(APPEND names ${functions})

    string(REGEX MATCH "nvidia/[^/]+/lib/[^/]+$" path ${library})
    set(link ${PROJECT_BINARY_DIR}/doubles/wheels/${path})
    cmake_path(GET link PARENT_PATH folder)
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${file} ${link} SYMBOLIC)
  endforeach()
  if(names)
    add_unsimulated_functions(${target} ${failure} ${names})
  endif()
endfunction()
