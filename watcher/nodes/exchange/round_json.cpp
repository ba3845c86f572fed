#include "watcher/nodes/exchange/round_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace ranktrace::watcher::nodes {
namespace {

using Json = nlohmann::json;

// A byte takes three at most, as the replacement for one that is no UTF-8.
constexpr size_t kMaxVerdictBytes = kMaxRoundBytes / 4;

std::string without_control_characters(std::string text) {
  const auto is_control = [](unsigned char byte) {
    return (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f;
  };
  std::replace_if(text.begin(), text.end(), is_control, '?');
  return text;
}

// The library would convert fractions and wrap large numbers.
template <typename Number>
bool read_number(const Json& value, int64_t least, int64_t most, Number& number) {
  if (!value.is_number_integer() || value.get<double>() < static_cast<double>(least) ||
      value.get<double>() > static_cast<double>(most))
    return false;
  number = value.get<Number>();
  return true;
}

bool read_culprits(const Json& list, int world_size, std::vector<int>& culprits) {
  if (!list.is_array() || list.size() > kMaxListedCulprits) return false;
  for (const Json& rank : list) {
    const int least = culprits.empty() ? 0 : culprits.back() + 1;
    if (!read_number(rank, least, world_size - 1, culprits.emplace_back())) return false;
  }
  return true;
}

}  // namespace

std::string round_to_json(const Round& round) {
  std::string verdict = without_control_characters(round.verdict);
  if (verdict.size() > kMaxVerdictBytes)
    verdict.replace(kMaxVerdictBytes - 1, verdict.size(), "\n");
  const Json json{{"term", round.term},
                  {"number", round.number},
                  {"last_judged", round.last_judged},
                  {"wants_whole_records", round.wants_whole_records},
                  {"ends_job", round.ends_job},
                  {"is_vacant", round.is_vacant},
                  {"rank_to_signal", round.rank_to_signal},
                  {"printer", round.printer},
                  {"culprits", round.culprits},
                  {"verdict", verdict},
                  {"spoken_in", round.speech.round},
                  {"witness", round.speech.witness},
                  {"explains_end", round.speech.explains_end}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::optional<Round> round_from_json(std::string_view text, int world_size) {
  if (text.size() > kMaxRoundBytes) return std::nullopt;
  try {
    const Json json = Json::parse(text);
    Round round{.wants_whole_records = json.at("wants_whole_records").get<bool>(),
                .ends_job = json.at("ends_job").get<bool>(),
                .is_vacant = json.at("is_vacant").get<bool>(),
                .verdict = without_control_characters(json.at("verdict").get<std::string>()),
                .speech = {.explains_end = json.at("explains_end").get<bool>()}};
    const bool is_sound =
        read_number(json.at("term"), 1, kMaxCount, round.term) &&
        read_number(json.at("number"), record::format::kOpeningRound, kMaxCount, round.number) &&
        read_number(json.at("last_judged"), 0, round.number, round.last_judged) &&
        read_number(json.at("rank_to_signal"), kNoRank, world_size - 1, round.rank_to_signal) &&
        read_number(json.at("printer"), kNoRank, world_size - 1, round.printer) &&
        read_number(json.at("spoken_in"), 0, round.number, round.speech.round) &&
        read_number(json.at("witness"), kNoRank, world_size - 1, round.speech.witness) &&
        read_culprits(json.at("culprits"), world_size, round.culprits);
    return is_sound ? std::optional(std::move(round)) : std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace ranktrace::watcher::nodes
