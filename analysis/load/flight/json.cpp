#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "analysis/load/flight/document.h"
#include "analysis/load/records/reader.h"

namespace ranktrace::analysis::flight {
namespace {

using Json = nlohmann::json;

class Builder final : public Json::json_sax_t {
 public:
  Builder(Document& document, size_t size) : document_(document), size_(size) {}

  [[nodiscard]] Value result() const { return stack_.front(); }

  bool null() override { return push({}); }
  bool boolean(bool value) override { return push(Value::of_integer(value ? 1 : 0)); }
  bool number_integer(int64_t value) override { return push(Value::of_integer(value)); }
  bool number_unsigned(uint64_t value) override {
    return push(value > INT64_MAX ? Value() : Value::of_integer(static_cast<int64_t>(value)));
  }
  bool number_float(double value, const std::string& /*text*/) override {
    return push(Value::of_real(value));
  }
  bool string(std::string& text) override { return push(document_.add_text(text)); }
  bool key(std::string& text) override { return string(text); }
  bool binary(Json::binary_t& /*bytes*/) override { return null(); }
  bool start_object(size_t /*size*/) override { return open(Value::Type::dict); }
  bool start_array(size_t /*size*/) override { return open(Value::Type::list); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    throw record::ReadError(position > size_
                                ? "the dump is truncated; copy it again"
                                : fmt::format("the JSON is damaged at byte {}", position));
  }

 private:
  bool push(Value value) {
    Document::require_room(stack_.size());
    stack_.push_back(value);
    return true;
  }

  bool open(Value::Type type) {
    if (starts_.size() == kMaxDepth) Document::refuse_depth();
    starts_.push_back(stack_.size() + 1);
    return push(document_.add_container(type));
  }

  bool close() {
    const size_t start = starts_.back();
    starts_.pop_back();
    document_.append(stack_[start - 1], std::span(stack_).subspan(start));
    stack_.resize(start);
    return true;
  }

  Document& document_;
  size_t size_;
  std::vector<Value> stack_;
  std::vector<size_t> starts_;
};

}  // namespace

Value read_json(std::string_view bytes, Document& document) {
  document.clear();
  Builder builder(document, bytes.size());
  Json::sax_parse(bytes, &builder);
  return builder.result();
}

}  // namespace ranktrace::analysis::flight
