#include "report/html/page.h"

#include <fmt/format.h>

#include "page_assets.h"
#include "page_policy.h"
#include "report/html/page_data.h"
#include "report/text/report_text.h"

namespace ranktrace::report {
namespace {

// The policy lets only our own scripts run, and lets those neither load anything nor make markup
// of a string. A viewer that runs no script shows the text report.
constexpr std::string_view kPage = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src{sources}; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>ranktrace: {title}</title>
<style>{style}</style>
</head>
<body>
<pre id="plain">{plain}</pre>
<script id="data" type="application/json">{data}</script>
{scripts}</body>
</html>
)";

// For an element's content, not for an attribute.
std::string escaped(std::string_view text) {
  std::string markup;
  for (const char letter : text) {
    if (letter == '<' || letter == '&') {
      markup += letter == '<' ? "&lt;" : "&amp;";
    } else {
      markup += letter;
    }
  }
  return markup;
}

}  // namespace

std::string report_html(const analysis::Job& job, const analysis::Finding& finding,
                        const Verdict& verdict, bool full, analysis::Symbolizer& symbolizer) {
  std::string style;
  std::string scripts;
  for (const auto& [name, text] : kPageAssets) {
    if (name.ends_with(".css")) {
      style += text;
    } else {
      scripts += fmt::format("<script>{}</script>\n", text);
    }
  }
  return fmt::format(kPage, fmt::arg("sources", kScriptSources),
                     fmt::arg("title", escaped(printable(verdict.summary))),
                     fmt::arg("style", style),
                     fmt::arg("plain", escaped(render_report(job, verdict, full).plain())),
                     fmt::arg("data", page_data(job, finding, verdict, full, symbolizer)),
                     fmt::arg("scripts", scripts));
}

}  // namespace ranktrace::report
