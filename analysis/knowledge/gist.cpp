#include "analysis/knowledge/gist.h"

#include <algorithm>
#include <cctype>

#include "analysis/knowledge/errors.h"
#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "common/gpu_errors.h"
#include "common/text.h"

namespace ranktrace::analysis {
namespace {

constexpr std::string_view kQuotedMark = "[quoted]";

std::vector<std::string> words_in(std::string_view text) {
  std::vector<std::string> words(1);
  for (const char letter : text) {
    if (std::isalpha(static_cast<unsigned char>(letter)) != 0) {
      words.back() += static_cast<char>(std::tolower(letter));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

}  // namespace

std::string gist_of(const Record& rank, const Error& error) {
  if (error.message.empty()) return {};
  std::string gist = is_quoted_at_end(rank, error) ? std::string(kQuotedMark) : "...";
  const auto keep = [&](std::string_view phrase) {
    if (common::contains(error.message, phrase)) gist.append(" ").append(phrase);
  };
  for (const KnownError& known : known_errors()) {
    if (known.field == KnownError::Field::message_part) keep(known.pattern);
  }
  for (const common::CudaError& sticky : common::kStickyErrors) {
    keep(sticky.text);
    keep(sticky.name);
  }
  keep(kTruncationPhrase);
  for (const auto& call : {rank.gpu.first_failure, rank.gpu.last_failure, rank.gpu.fault}) {
    if (call && mentions(error, *call)) gist += " cuda";
  }
  return speaks_of_bad_numbers(error) ? gist + " nan" : gist;
}

bool quotes(const Error& error, const Error& caught) {
  constexpr size_t kDistinctive = 12;
  std::string_view message = caught.message;
  message = common::take_field(message, '\n');
  for (const Error* link = &error; link != nullptr; link = link->cause.get()) {
    const bool has_type =
        link->type.ends_with(caught.type) || common::contains(link->message, caught.type);
    if (!message.empty() && common::contains(link->message, message) &&
        (has_type || message.size() >= kDistinctive))
      return true;
  }
  return false;
}

bool is_quoted_at_end(const Record& rank, const Error& caught) {
  const Error* end = fatal_error(rank);
  return end != nullptr && (quotes(*end, caught) || caught.gist.starts_with(kQuotedMark));
}

bool speaks_of_bad_numbers(const Error& error) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"nan", "nans", "inf", "infs", "floatingpointerror", "nanerror", "overflow"});
  constexpr auto kParts = std::to_array<std::string_view>({"finit", "isnan", "isinf", "diverge"});
  return std::ranges::any_of(words_in(error.type + " " + error.wording()),
                             [&](const std::string& word) {
                               return std::ranges::count(kWords, word) != 0 ||
                                      std::ranges::any_of(kParts, [&](std::string_view part) {
                                        return word.find(part) != std::string::npos &&
                                               word.find("definit") == std::string::npos;
                                      });
                             });
}

}  // namespace ranktrace::analysis
