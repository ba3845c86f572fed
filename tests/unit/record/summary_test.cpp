// What a summary keeps of a record, and what it never lets out.
#include "analysis/load/summary/summary.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "analysis/knowledge/errors.h"
#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gist.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/load/load.h"
#include "record/bundle/pack.h"
#include "record/bytes.h"
#include "record/live/writer.h"

namespace ranktrace::analysis {
namespace {

using testing::HasSubstr;
using testing::Not;

class Summaries : public testing::Test {
 protected:
  static constexpr uint64_t kPlaceOfModule = 0x7f12'3456'7000;

  Summaries() { std::filesystem::create_directory(folder_); }
  ~Summaries() override { std::filesystem::remove_all(folder_); }

  // Each rank has made the same calls, at slightly other times, and ended with this message.
  std::string summary_of(int ranks, std::string_view message, Extent extent = Extent::recent) {
    std::vector<std::string> paths;
    for (int rank = 0; rank < ranks; ++rank) {
      paths.push_back(folder_ + "/" + std::to_string(rank));
      record::Writer writer;
      EXPECT_TRUE(writer.create(paths.back().c_str(),
                                {.rank = rank, .world_size = ranks, .pid = 100 + rank},
                                {128, 1, 1, 4096}));
      fill(writer, rank, message);
      writer.close();
    }
    return summarize(paths, extent, {.id = 7, .round = 2});
  }

  static std::string unpacked(std::string_view summary) {
    std::string content;
    record::unpack(summary, content);
    return content;
  }

  static Job read(const std::string& summary) { return job_from(read_packs({{"node", summary}})); }

 private:
  static void fill(record::Writer& writer, int rank, std::string_view message) {
    const auto text = [&](std::string_view words) {
      return writer.add_text(words, record::Priority::routine);
    };
    const auto add = [&](format::EntryKind kind, const auto& item) {
      return writer.add(kind, item, record::Priority::routine);
    };
    const format::Module module{.bias = kPlaceOfModule, .end = 4096, .path = text("/lib/one.so")};
    struct {
      format::Stack head;
      format::NativeFrame frame;
    } const stack{{1, 0, 0, 0}, {0x123, add(format::EntryKind::module, module)}};
    const format::Ref site = add(format::EntryKind::stack, stack);
    const format::Ref name = text("all_reduce");
    for (uint64_t number = 1; number <= 100; ++number) {
      const auto time = static_cast<int64_t>((number << 24) + common::mix(rank, number) % 99'999);
      writer.add_operation(
          {.sequence = number,
           .start_time = time,
           .end_time = time + 1,
           .tag = {.send = {.count = static_cast<int64_t>(common::mix(0, number) >> 40)}},
           .name = name,
           .site = site,
           .thread = 100 + rank,
           .state = State::completed});
    }
    const format::Error error{.address = kPlaceOfModule,
                              .type = text("RuntimeError"),
                              .message = text(message),
                              .flags = format::kFatal};
    writer.list_error(add(format::EntryKind::error, error), true);
    writer.header().facts[format::kErrorFile] = text(message);
    message.copy(writer.header().progress.nccl_warning.data(), 200);
    message.copy(writer.header().gpu.driver_log[0].text.data(), 200);
  }

  std::string folder_ = testing::TempDir() + "summaries-" + std::to_string(getpid());
};

TEST_F(Summaries, NoMessageAndNoAddressGetsOut) {
  for (const Extent extent : {Extent::identity, Extent::recent, Extent::whole}) {
    const std::string bytes = unpacked(summary_of(2, "the password is swordfish", extent));
    EXPECT_THAT(bytes, Not(HasSubstr("swordfish")));
    EXPECT_THAT(bytes, Not(HasSubstr(std::string(record::bytes_of(kPlaceOfModule)))));
  }
}

TEST_F(Summaries, TheRulesGetTheCallsAndTheirPlaces) {
  const Job job = read(summary_of(2, "no"));
  ASSERT_EQ(job.ranks.size(), 2U);
  const Record& rank = job.ranks.back();
  EXPECT_TRUE(rank.is_summary());
  ASSERT_EQ(rank.operations.size(), kRecentOperations);
  EXPECT_EQ(rank.operations.back().sequence, 100U);
  EXPECT_EQ(rank.operations.back().thread, 101);
  EXPECT_EQ(key_of(rank.operations.back().site.get()), "|/lib/one.so+123");
  EXPECT_EQ(fatal_error(rank)->type, "RuntimeError");
  EXPECT_EQ(fatal_error(rank)->message, "");
  EXPECT_EQ(read(summary_of(2, "no", Extent::whole)).ranks.back().operations.size(), 100U);
}

TEST_F(Summaries, AGistMeansWhatItsMessageMeans) {
  std::vector<std::string> messages{"the loss is NaN", "a banana", ""};
  for (const KnownError& known : known_errors()) messages.emplace_back(known.example);
  for (const std::string& message : messages) {
    const Error whole{.type = "RuntimeError", .message = message};
    const Job job = read(summary_of(1, message));
    const Error& brief = *fatal_error(job.ranks.front());
    for (auto meaning = 0; meaning <= static_cast<int>(Meaning::control_flow); ++meaning)
      EXPECT_EQ(means(brief, Meaning(meaning)), means(whole, Meaning(meaning))) << message;
    EXPECT_EQ(cuda_error_in(brief), cuda_error_in(whole)) << message;
    EXPECT_EQ(speaks_of_bad_numbers(brief), speaks_of_bad_numbers(whole)) << message;
  }
}

TEST_F(Summaries, EqualRanksAreMerged) {
  const size_t one = summary_of(1, "no").size();
  EXPECT_LT((summary_of(16, "no").size() - one) / 15, one / 5);
}

TEST_F(Summaries, AChangedByteIsRefused) {
  const std::string sound = summary_of(2, "no");
  for (size_t at = 0; at < sound.size(); at += 7) {
    std::string damaged = sound;
    damaged[at] ^= 0x21;
    const FoundRecords found = read_packs({{"node", damaged}});
    EXPECT_TRUE(!found.unreadable.empty() || unpacked(damaged) == unpacked(sound)) << at;
  }
}

TEST_F(Summaries, ADifferenceFromNothingIsRefused) {
  record::PackWriter pack;
  EXPECT_TRUE(pack.add(record::PartKind::difference, "no record of this size came before"));
  EXPECT_EQ(read_packs({{"node", pack.finish()}}).unreadable.size(), 1U);
}

}  // namespace
}  // namespace ranktrace::analysis
