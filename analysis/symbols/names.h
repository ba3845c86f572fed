// Makes C++ and Fortran symbols readable.
#pragma once

#include <string>
#include <string_view>

namespace ranktrace::analysis {

// Other text, and symbols over 16 KiB or with names over 1 MiB, come back unchanged.
std::string demangle(const std::string& symbol);

// For the name in a std::type_info.
std::string demangle_type(const std::string& name);

// The qualified name alone, without return type, parameters or long template arguments.
std::string shorten(std::string_view function);

}  // namespace ranktrace::analysis
