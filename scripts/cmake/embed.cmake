# Writes a header with `variable`, an array of (name, text) pairs for the given files. Names are
# relative to `root`. Also sets `<variable>_DIGEST` to a hash of the texts.
function(ranktrace_embed header variable root)
  set(items "")
  foreach(name IN LISTS ARGN)
    file(READ ${root}/${name} text)
    string(APPEND items "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${root}/${name})
  endforeach()
  list(LENGTH ARGN count)
  file(WRITE ${header}.new
    "#pragma once\n#include <array>\n#include <string_view>\n#include <utility>\n"
    "inline constexpr std::array<std::pair<std::string_view, std::string_view>, ${count}> "
    "${variable}{{\n${items}}};\n")
  file(COPY_FILE ${header}.new ${header} ONLY_IF_DIFFERENT)
  string(SHA256 digest "${items}")
  set(${variable}_DIGEST ${digest} PARENT_SCOPE)
endfunction()
