// The opcodes are those of Python's pickletools.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "analysis/load/flight/document.h"
#include "analysis/load/records/reader.h"

namespace ranktrace::analysis::flight {
namespace {

using record::ReadError;
using Type = Value::Type;

// clang-format off
enum Opcode : uint8_t {
  kMark = '(', kStop = '.', kNone = 'N', kBinInt = 'J', kBinInt1 = 'K', kBinInt2 = 'M',
  kBinFloat = 'G', kBinUnicode = 'X', kBinString = 'T', kShortBinString = 'U', kBinBytes = 'B',
  kShortBinBytes = 'C', kEmptyList = ']', kAppend = 'a', kAppends = 'e', kEmptyDict = '}',
  kSetItem = 's', kSetItems = 'u', kEmptyTuple = ')', kTuple = 't', kBinPut = 'q',
  kLongBinPut = 'r', kBinGet = 'h', kLongBinGet = 'j', kProto = 0x80, kTuple1 = 0x85,
  kTuple2 = 0x86, kTuple3 = 0x87, kNewTrue = 0x88, kNewFalse = 0x89, kLong1 = 0x8a,
  kShortBinUnicode = 0x8c, kMemoize = 0x94, kFrame = 0x95,
};

constexpr auto kRefused = std::to_array<std::pair<uint8_t, std::string_view>>({
    {'c', "GLOBAL"}, {0x93, "STACK_GLOBAL"}, {'R', "REDUCE"}, {'b', "BUILD"}, {'i', "INST"},
    {'o', "OBJ"}, {0x81, "NEWOBJ"}, {0x92, "NEWOBJ_EX"}, {0x82, "EXT1"}, {0x83, "EXT2"},
    {0x84, "EXT4"}, {'P', "PERSID"}, {'Q', "BINPERSID"}, {0x97, "NEXT_BUFFER"},
    {0x98, "READONLY_BUFFER"}, {'0', "POP"}, {'1', "POP_MARK"}, {'2', "DUP"}, {'I', "INT"},
    {'L', "LONG"}, {0x8b, "LONG4"}, {'F', "FLOAT"}, {'S', "STRING"}, {'V', "UNICODE"},
    {0x8d, "BINUNICODE8"}, {0x8e, "BINBYTES8"}, {0x96, "BYTEARRAY8"}, {'l', "LIST"}, {'d', "DICT"},
    {0x8f, "EMPTY_SET"}, {0x90, "ADDITEMS"}, {0x91, "FROZENSET"}, {'g', "GET"}, {'p', "PUT"}});
// clang-format on

class Unpickler {
 public:
  Unpickler(std::string_view bytes, Document& document)
      : start_(bytes.data()), next_(start_), end_(start_ + bytes.size()), document_(document) {}

  Value run() {
    for (;;) {
      switch (const auto opcode = take<uint8_t>()) {
        case kBinGet: push(recall(take<uint8_t>())); break;
        case kLongBinGet: push(recall(take<uint32_t>())); break;
        case kBinPut: remember(take<uint8_t>()); break;
        case kLongBinPut: remember(take<uint32_t>()); break;
        case kMemoize: remember(memo_.size()); break;
        case kNone: push({}); break;
        case kNewTrue: push(Value::of_integer(1)); break;
        case kNewFalse: push(Value::of_integer(0)); break;
        case kBinInt1: push(Value::of_integer(take<uint8_t>())); break;
        case kBinInt2: push(Value::of_integer(take<uint16_t>())); break;
        case kBinInt: push(Value::of_integer(take<int32_t>())); break;
        case kLong1: push(long_of(take_bytes(take<uint8_t>()))); break;
        case kBinFloat:
          push(Value::of_real(std::bit_cast<double>(__builtin_bswap64(take<uint64_t>()))));
          break;
        case kBinUnicode:
        case kBinString:
        case kBinBytes: push(Value::of_text(take_bytes(take<uint32_t>()))); break;
        case kShortBinUnicode:
        case kShortBinString:
        case kShortBinBytes: push(Value::of_text(take_bytes(take<uint8_t>()))); break;
        case kEmptyList:
        case kEmptyTuple: push(document_.add_container(Type::list)); break;
        case kEmptyDict: push(document_.add_container(Type::dict)); break;
        case kMark: mark(); break;
        case kAppend: fill(Type::list, 1); break;
        case kAppends: fill(Type::list, count_to_mark()); break;
        case kSetItem: fill(Type::dict, 2); break;
        case kSetItems: fill(Type::dict, count_to_mark()); break;
        case kTuple: make_tuple(count_to_mark()); break;
        case kTuple1:
        case kTuple2:
        case kTuple3: make_tuple(opcode - kTuple1 + 1); break;
        case kProto: take<uint8_t>(); break;
        case kFrame: take<uint64_t>(); break;
        case kStop: require(height_ == 1 && mark_count_ == 0); return stack_.front();
        default: refuse(opcode);
      }
    }
  }

 private:
  std::string_view take_bytes(size_t size) {
    if (static_cast<size_t>(end_ - next_) < size) refuse_end();
    next_ += size;
    return {next_ - size, size};
  }

  template <typename Number>
  Number take() {
    static_assert(std::endian::native == std::endian::little);
    Number number{};
    std::memcpy(&number, take_bytes(sizeof number).data(), sizeof number);
    return number;
  }

  // No field that is used needs more than 64 bits.
  static Value long_of(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) return {};
    int64_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&number, bytes.data(), bytes.size());
    return Value::of_integer(number);
  }

  void push(Value value) {
    if (height_ == stack_.size()) grow();
    stack_[height_++] = value;
  }

  [[gnu::noinline]] void grow() {
    Document::require_room(height_);
    stack_.resize(std::max<size_t>(2 * height_, 1024));
  }

  void mark() {
    if (mark_count_ == marks_.size()) Document::refuse_depth();
    marks_[mark_count_++] = height_;
  }

  size_t count_to_mark() {
    require(mark_count_ > 0 && marks_[mark_count_ - 1] <= height_);
    return height_ - marks_[--mark_count_];
  }

  void fill(Type type, size_t count) {
    require(count < height_ && (type == Type::list || count % 2 == 0));
    height_ -= count;
    require(stack_[height_ - 1].type == type);
    document_.append(stack_[height_ - 1], {stack_.data() + height_, count});
  }

  void make_tuple(size_t count) {
    require(count <= height_);
    height_ -= count;
    const Value tuple = document_.add_container(Type::list);
    document_.append(tuple, {stack_.data() + height_, count});
    push(tuple);
  }

  // Picklers number the memo's slots in order, from 0 or 1.
  void remember(size_t slot) {
    require(height_ > 0 && slot <= memo_.size() + 1);
    Document::require_room(slot);
    while (memo_.size() <= slot) memo_.emplace_back();
    memo_[slot] = stack_[height_ - 1];
  }

  Value recall(size_t slot) {
    require(slot < memo_.size());
    return memo_[slot];
  }

  void require(bool holds) const {
    if (!holds) refuse_damage();
  }

  [[noreturn]] static void refuse_end() { throw ReadError("the dump is truncated; copy it again"); }

  [[noreturn]] void refuse_damage() const {
    throw ReadError(fmt::format("the pickle is damaged before byte {}", next_ - start_));
  }

  [[noreturn]] void refuse(uint8_t opcode) const {
    const auto* known = std::find_if(kRefused.begin(), kRefused.end(),
                                     [&](const auto& each) { return each.first == opcode; });
    if (known == kRefused.end()) refuse_damage();
    throw ReadError(
        fmt::format("the pickle has the opcode {} at byte {}; only a dump's plain data is read",
                    known->second, next_ - start_ - 1));
  }

  const char* start_;
  const char* next_;
  const char* end_;
  Document& document_;
  std::vector<Value> stack_;
  size_t height_ = 0;
  std::array<uint32_t, kMaxDepth> marks_{};
  uint32_t mark_count_ = 0;
  std::vector<Value> memo_;
};

}  // namespace

Value read_pickle(std::string_view bytes, Document& document) {
  document.clear();
  return Unpickler(bytes, document).run();
}

}  // namespace ranktrace::analysis::flight
