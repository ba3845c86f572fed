#include "plugin/python/raises/type_hooks.h"

#include <utility>

#include "common/text.h"
#include "plugin/python/api.h"
#include "plugin/python/raises/lifetimes.h"

namespace ranktrace::plugin::python {
namespace {

using Allocate = Object* (*)(Object* type, ssize_t items);
using Deallocate = void (*)(Object*);
using InitializeType = int (*)(Object* type, Object* arguments, Object* keywords);

constexpr unsigned long kIsHeapType = 1UL << 9;
constexpr unsigned long kIsExceptionType = 1UL << 30;

// CPython compares the slots of types, so each of its functions gets a hook of its own.
constexpr size_t kMaxDeallocators = 16;
std::array<Deallocate, kMaxDeallocators> real_deallocators;
Allocate real_allocator = nullptr;
InitializeType real_type_initializer = nullptr;
Deallocate deallocator_of_classes = nullptr;
Object* unhooked_type = nullptr;
Object* memory_error = nullptr;

template <typename Field>
Field slot(const Object* type, int offset) {
  return field<Field>(type, offset);
}

bool has_flag(const Object* type, unsigned long flag) {
  return (slot<unsigned long>(type, kTypeFlags) & flag) != 0;
}

Object* allocate_exception(Object* type, ssize_t items);

template <size_t Index>
void deallocate_exception(Object* exception) {
  const auto* type = field<const Object*>(exception, kObjectType);
  // MemoryError comes from a list of spares, and not from its slot.
  const bool was_seen =
      slot<Allocate>(type, kTypeAlloc) == allocate_exception && type != memory_error;
  note_death(exception, was_seen);
  const Deallocate real = real_deallocators[Index];
  // It frees a long chain of exceptions without recursion only if it finds itself in the slot.
  if (!has_flag(type, kIsHeapType) &&
      slot<Deallocate>(type, kTypeDealloc) == deallocate_exception<Index> &&
      real == slot<Deallocate>(unhooked_type, kTypeDealloc) &&
      slot<void*>(type, kTypeFree) == slot<void*>(unhooked_type, kTypeFree))
    set_field(exception, kObjectType, unhooked_type);
  real(exception);
}

constexpr auto kDeallocationHooks = []<size_t... Index>(std::index_sequence<Index...>) {
  return std::array<Deallocate, kMaxDeallocators>{deallocate_exception<Index>...};
}
(std::make_index_sequence<kMaxDeallocators>());

// An extension's type may inherit the allocator, and free its objects by itself.
bool will_see_death(const Object* type) {
  while (slot<Deallocate>(type, kTypeDealloc) == deallocator_of_classes)
    type = slot<const Object*>(type, kTypeBase);
  return std::ranges::find(kDeallocationHooks, slot<Deallocate>(type, kTypeDealloc)) !=
         kDeallocationHooks.end();
}

Object* allocate_exception(Object* type, ssize_t items) {
  Object* exception = real_allocator(type, items);
  if (exception != nullptr && will_see_death(type)) note_birth(exception);
  return exception;
}

void hook_allocator(Object* type) {
  if (slot<Allocate>(type, kTypeAlloc) == real_allocator && will_see_death(type))
    set_field(type, kTypeAlloc, &allocate_exception);
}

void hook_deallocator(Object* type) {
  const auto real = slot<Deallocate>(type, kTypeDealloc);
  if (real == deallocator_of_classes || !is_interpreter_code(reinterpret_cast<void*>(real))) return;
  auto* known = std::ranges::find_if(
      real_deallocators, [&](Deallocate each) { return each == real || each == nullptr; });
  if (known == real_deallocators.end()) return;
  *known = real;
  set_field(type, kTypeDealloc, kDeallocationHooks[known - real_deallocators.begin()]);
}

// A class does not inherit its allocator.
int initialize_type(Object* type, Object* arguments, Object* keywords) {
  if (has_flag(type, kIsExceptionType)) hook_allocator(type);
  return real_type_initializer(type, arguments, keywords);
}

template <typename Visit>
void for_each_subclass(Object* type, const Visit& visit) {
  const Api& python = *api();
  Object* list = python.call_method(python.type_type, "__subclasses__", "O", type);
  Object* subclasses = list == nullptr ? nullptr : python.as_tuple(list);
  for (ssize_t index = 0; subclasses != nullptr && index < python.tuple_size(subclasses); ++index)
    visit(python.tuple_item(subclasses, index));
  python.release(subclasses);
  python.release(list);
}

void hook_with_subclasses(Object* type) {
  const std::string_view name = slot<const char*>(type, kTypeName);
  if (name == "StopIteration" || name == "StopAsyncIteration") return;
  if (name == "MemoryError" && !has_flag(type, kIsHeapType)) memory_error = type;
  hook_deallocator(type);
  hook_allocator(type);
  for_each_subclass(type, hook_with_subclasses);
}

}  // namespace

void hook_exception_types() {
  if (real_allocator != nullptr) return;
  const Api& python = *api();
  Object* base = *python.base_exception;
  real_allocator = slot<Allocate>(base, kTypeAlloc);
  Object* root = nullptr;
  for_each_subclass(base, [&](Object* type) {
    if (has_flag(type, kIsHeapType)) return;
    const std::string_view name = slot<const char*>(type, kTypeName);
    if (name == "GeneratorExit") unhooked_type = type;
    if (name == "Exception") root = type;
  });
  // Any class shows the deallocator that they all share.
  Object* probe = python.new_exception("ranktrace.Probe", base, nullptr);
  if (probe == nullptr || root == nullptr || unhooked_type == nullptr) return;
  deallocator_of_classes = slot<Deallocate>(probe, kTypeDealloc);
  python.release(probe);
  hook_deallocator(base);
  hook_allocator(base);
  hook_with_subclasses(root);
  real_type_initializer = slot<InitializeType>(python.type_type, kTypeInit);
  set_field(python.type_type, kTypeInit, &initialize_type);
}

}  // namespace ranktrace::plugin::python
