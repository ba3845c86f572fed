// The plain data of a pickle or of JSON. A value that a pickle shares is stored once.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

namespace ranktrace::analysis::flight {

inline constexpr size_t kMaxDumpBytes = size_t{256} << 20;
inline constexpr size_t kMaxValues = size_t{32} << 20;
inline constexpr size_t kMaxDepth = 32;

struct Value {
  enum class Type : uint32_t { none, integer, text, list, dict };

  Type type = Type::none;
  uint32_t size = 0;  // Of a text.
  union {
    int64_t integer = 0;  // Or the number of a container.
    const char* letters;
  };

  static Value of_integer(int64_t number) { return {Type::integer, 0, {number}}; }
  static Value of_real(double number);
  static Value of_text(std::string_view text) {
    return {Type::text, static_cast<uint32_t>(text.size()), {.letters = text.data()}};
  }

  [[nodiscard]] bool is_container() const { return type >= Type::list; }
  [[nodiscard]] std::string_view text() const {
    return type == Type::text ? std::string_view(letters, size) : std::string_view();
  }
};

// It keeps its memory from one file to the next. All that adds to it may throw record::ReadError.
class Document {
 public:
  void clear();

  Value add_container(Value::Type type) {
    require_room(containers_.size());
    containers_.emplace_back();
    return {type, 0, {static_cast<int64_t>(containers_.size() - 1)}};
  }

  // For a text that is not in the file as it stands.
  Value add_text(std::string_view text);

  // A dict's items are its keys and values in turn.
  void append(const Value& container, std::span<const Value> added);

  // Empty for any value that is no container.
  [[nodiscard]] std::span<const Value> items(const Value& value) const {
    if (!value.is_container()) return {};
    const Container& container = containers_[value.integer];
    return {items_.data() + container.first, container.size};
  }

  [[nodiscard]] size_t container_count() const { return containers_.size(); }

  static void require_room(size_t values) {
    if (values >= kMaxValues) refuse_size();
  }
  [[noreturn]] static void refuse_depth();

 private:
  struct Container {
    uint32_t first = 0;
    uint32_t size = 0;
    uint32_t capacity = 0;
    uint32_t depth = 1;
  };

  [[noreturn]] static void refuse_size();

  std::vector<Container> containers_;
  std::vector<Value> items_;
  std::deque<std::string> texts_;
};

// Both return the outermost value, whose texts may point into `bytes`.

// Protocols 2 to 5. It imports, builds and calls nothing: any opcode for that is refused.
Value read_pickle(std::string_view bytes, Document& document);

Value read_json(std::string_view bytes, Document& document);

}  // namespace ranktrace::analysis::flight
