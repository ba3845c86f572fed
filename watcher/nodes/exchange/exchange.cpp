#include "watcher/nodes/exchange/exchange.h"

namespace ranktrace::watcher::nodes {
namespace {

struct RequestPerformer {
  using Result = std::optional<Event>;

  Result operator()(request::ReadRound /*request*/) const {
    return event::RoundRead{exchange.read_round()};
  }
  Result operator()(request::ReadNews /*request*/) const {
    return event::NewsRead{exchange.read_news()};
  }
  Result operator()(request::ReadAttendance /*request*/) const {
    return event::AttendanceRead{exchange.read_attendance()};
  }
  Result operator()(request::LookForCompany /*request*/) const {
    return event::CompanySought{exchange.has_other_node()};
  }
  Result operator()(request::ClaimTerm claim) const {
    return event::TermClaimed{claim.term, exchange.claim_term(claim.term)};
  }
  Result operator()(const request::WriteRound& write) const {
    return exchange.write_round(write.round) ? Result() : event::RoundNotSent{};
  }
  Result operator()(const request::Attend& attend) const {
    return exchange.attend(attend.attendance) ? Result() : event::AttendanceNotSent{};
  }
  Result operator()(request::RaiseAlarm raise) const {
    return exchange.raise(raise.alarm) ? Result() : event::AlarmNotSent{raise.alarm};
  }
  Result operator()(request::ClearAlarms /*request*/) const {
    exchange.clear_alarms();
    return {};
  }
  Result operator()(request::KeepAlive /*request*/) const {
    exchange.keep_alive();
    return {};
  }
  Result operator()(request::Close /*request*/) const {
    exchange.close();
    return {};
  }

  Exchange& exchange;
};

}  // namespace

std::optional<Event> perform(Exchange& exchange, const Request& request) {
  return std::visit(RequestPerformer{exchange}, request);
}

}  // namespace ranktrace::watcher::nodes
