// Packs, and the lines of bundles.
#include <zstd.h>

#include "analysis/load/load.h"
#include "analysis/load/records/reader.h"
#include "common/text.h"
#include "random_job.h"
#include "record/bundle/bundle.h"
#include "record/bundle/pack.h"
#include "targets.h"

namespace ranktrace::fuzz {
namespace {

constexpr std::string_view kResolved =
    R"({"excerpts":{"1":{"lines":["x = 1"],"problem":""}},"refusals":{},)"
    R"("unwound":[[7,[{"address":9,"is_return_address":true}]]],)"
    R"("symbols":[[["a",2],[{"file":"a.cpp","function":"main","is_inlined":false,"line":3}]]]})";

// The checksum is made last, so that the checks behind it are reached.
std::string with_damaged_content(const std::string& pack, Random& random) {
  std::string content;
  record::unpack(pack, content);
  const auto size = static_cast<uint32_t>(random.edge_number());
  if (random.one_in(3)) content.replace(4, 4, reinterpret_cast<const char*>(&size), 4);
  random.damage_fields(content);
  if (random.one_in(5)) content.resize(random.below(content.size()));
  std::string frame(ZSTD_compressBound(content.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), content.data(), content.size(), 1));
  return std::string(record::kPackMagic) + frame;
}

}  // namespace

bool fuzz_packs(Random& random) {
  const std::vector<std::string> records = write_random_job(random, scratch_folder());
  record::PackWriter writer;
  record::Image image;
  for (const std::string& path : records) {
    save_record(path, random, false);
    analysis::check_result(image.load(path.c_str()), image);
    writer.add(record::PartKind::record, image.seal());
  }
  const uint32_t damage = random.below(4);
  writer.add(record::PartKind::resolved,
             damage == 1 ? random.damaged_text({kResolved}) + " " : std::string(kResolved));
  std::string pack = writer.finish();
  if (damage == 2) pack = with_damaged_content(pack, random);
  if (damage == 3) pack = random.damaged_text({pack});

  const std::string path =
      write_scratch_file(random.pick({"job.pack", "job.rec", "job"}),
                         random.one_in(3) ? record::as_bundle_lines(pack) : pack);
  const analysis::Job job = analysis::load_job({&path, 1});
  require(damage != 0 || (job.ranks.size() == records.size() && job.unreadable.empty()),
          "a sound pack is read");
  if (job.ranks.empty()) return false;
  check_reports(job, random);
  return job.unreadable.empty();
}

bool fuzz_bundles(Random& random) {
  std::vector<std::string> packs(1 + random.below(3));
  std::string text;
  for (std::string& pack : packs) {
    pack.resize(8 + random.below(1500));
    for (char& byte : pack) byte = static_cast<char>(random.next());
    const std::string lines = record::as_bundle_lines(pack);
    for (std::string_view rest = lines; !rest.empty();) {
      text.append(random.pick({"", "3: ", "[1,0]<stdout>:", "a log's line\n", "user@host: "}))
          .append(common::take_field(rest, '\n'))
          .append(random.pick({"\n", "\r\n", " \n"}));
    }
  }
  const bool is_damaged = !random.one_in(5);
  const record::Bundle bundle =
      record::read_bundle(is_damaged ? random.damaged_text({text}) : text);
  for (const std::string& pack : bundle.packs) {
    require(std::find(packs.begin(), packs.end(), pack) != packs.end(),
            "a pack comes out as it went in, or not at all");
  }
  require(is_damaged || bundle.packs.size() == packs.size(), "a sound bundle is read");
  return bundle.packs.size() == packs.size();
}

}  // namespace ranktrace::fuzz
