#include "plugin/failures/cxx_runtime.h"

#include <unwind.h>

#include <array>
#include <cstdlib>

#include "common/text.h"
#include "plugin/stacks/module_epoch.h"
#include "plugin/stacks/side_stack.h"

namespace ranktrace::plugin {
namespace {

struct KnownCaller {
  AddressRange code;
  uint64_t epoch;
  CxxRuntime runtime;
  std::atomic<bool> ready;
};

CxxRuntime shared_runtime;
std::array<KnownCaller, 256> known_callers;
std::atomic<size_t> known_count = 0;

template <typename Find>
CxxRuntime bind_runtime(Find find) {
  CxxRuntime runtime{};
  bind(runtime.throw_exception, find("__cxa_throw"));
  bind(runtime.init_primary_exception, find("__cxa_init_primary_exception"));
  bind(runtime.begin_catch, find("__cxa_begin_catch"));
  bind(runtime.end_catch, find("__cxa_end_catch"));
  return runtime;
}

// Functions that the plugin does not hook show which runtime the loader chose for the module.
CxxRuntime runtime_of(const LoadedModule& module) {
  for (const char* witness : {"__gxx_personality_v0", "__cxa_allocate_exception"}) {
    const void* bound = module.bound_import(witness);
    if (bound == nullptr) continue;
    const CxxRuntime runtime =
        bind_runtime([&](const char* name) { return symbol_beside(bound, name); });
    if (runtime.end_catch != nullptr) return runtime;
  }
  return bind_runtime(next_symbol);
}

CxxRuntime learn_runtime(const void* caller) {
  const auto module = module_at(caller);
  if (!module) return bind_runtime(next_symbol);
  rely_on(*module);
  const CxxRuntime runtime = runtime_of(*module);
  if (const size_t index = known_count.fetch_add(1); index < known_callers.size()) {
    known_callers[index].code = module->range();
    known_callers[index].epoch = module_epoch();
    known_callers[index].runtime = runtime;
    known_callers[index].ready.store(true);
  }
  return runtime;
}

// libstdc++'s __cxa_dependent_exception, which std::rethrow_exception throws.
struct DependentException {
  const void* primary;
  std::array<void*, 4> handlers_and_links;
  std::array<int, 2> counts;
  std::array<void*, 4> landing_data;
  _Unwind_Exception header;
};

struct TypeInfo {
  const TypeInfo* const* virtual_table;
  const char* name;
};

struct SingleBaseType : TypeInfo {
  const TypeInfo* base;
};

struct ManyBasesType : TypeInfo {
  unsigned flags;
  unsigned base_count;
  struct Base {
    const TypeInfo* type;
    long offset_and_flags;
  };
};

const char* as_std_exception(const char* object, const TypeInfo* type) {
  if (mangled_name(type) == "St9exception") return object;
  const std::string_view shape = mangled_name(type->virtual_table[-1]);
  if (common::contains(shape, "__si_class_type_info")) {
    return as_std_exception(object, static_cast<const SingleBaseType*>(type)->base);
  }
  if (!common::contains(shape, "__vmi_class_type_info")) return nullptr;
  const auto* many = static_cast<const ManyBasesType*>(type);
  for (const auto& base :
       std::span(reinterpret_cast<const ManyBasesType::Base*>(many + 1), many->base_count)) {
    long offset = base.offset_and_flags >> 8;
    if ((base.offset_and_flags & 1) != 0) {  // A virtual base: its offset is in the virtual table.
      offset =
          *reinterpret_cast<const long*>(*reinterpret_cast<const char* const*>(object) + offset);
    }
    if (const char* found = as_std_exception(object + offset, base.type)) return found;
  }
  return nullptr;
}

}  // namespace

void find_shared_cxx_runtime() { shared_runtime = bind_runtime(next_global_symbol); }

CxxRuntime cxx_runtime_for(const void* caller) {
  if (shared_runtime.end_catch != nullptr) return shared_runtime;
  const size_t count = std::min(known_count.load(), known_callers.size());
  for (const KnownCaller& known : std::span(known_callers.data(), count)) {
    if (known.ready.load() && known.epoch == module_epoch() && known.code.contains(caller))
      return known.runtime;
  }
  CxxRuntime runtime{};
  on_side_stack([&] { runtime = learn_runtime(caller); });
  return runtime;
}

const void* thrown_object(const void* header) {
  constexpr uint64_t kLanguageMask = 0xffffff00;
  constexpr uint64_t kCxx = 0x432b2b00;  // "C++"
  constexpr uint64_t kGnuDependent = 0x474e5543432b2b01;
  const auto* exception = static_cast<const _Unwind_Exception*>(header);
  const uint64_t kind = exception->exception_class;
  if (kind == kGnuDependent) {
    const char* start = static_cast<const char*>(header) - offsetof(DependentException, header);
    return reinterpret_cast<const DependentException*>(start)->primary;
  }
  return (kind & kLanguageMask) == kCxx && (kind & 0xff) == 0 ? exception + 1 : nullptr;
}

std::string_view mangled_name(const void* type) {
  if (type == nullptr) return {};
  const char* name = static_cast<const TypeInfo*>(type)->name;
  return name[0] == '*' ? name + 1 : name;  // GCC marks types of one file with a star.
}

std::string_view message_of(const void* object, const void* type) {
  if (type == nullptr) return {};
  const char* text = nullptr;
  if (mangled_name(type) == "PKc") {
    text = *static_cast<const char* const*>(object);
  } else if (const char* exception = as_std_exception(static_cast<const char*>(object),
                                                      static_cast<const TypeInfo*>(type))) {
    using What = const char* (*)(const void*);
    constexpr size_t kAfterDestructors = 2;
    text = (*reinterpret_cast<const What* const*>(exception))[kAfterDestructors](exception);
  }
  return text == nullptr ? "" : text;
}

}  // namespace ranktrace::plugin
