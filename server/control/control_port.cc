#include "server/control/control_port.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <sys/random.h>

#include "common/fail.h"
#include "common/json.h"
#include "server/control/metrics.h"
#include "server/control/page.h"

namespace stoker::control {
namespace {

constexpr std::chrono::milliseconds kPauseBetweenInquiries{20};
/// More than there can be connections. They pile up only while the daemon is stuck.
constexpr std::size_t kMaxWaiting = 64;

std::string random_token() {
  std::array<std::uint8_t, 24> bytes{};
  checked(getrandom(bytes.data(), bytes.size(), 0), "draw a token");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

/// Takes the same time wherever they differ.
bool equal_secrets(std::string_view given, std::string_view expected) {
  if (given.size() != expected.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < given.size(); ++i) difference |= given[i] ^ expected[i];
  return difference == 0;
}

/// No value that is valid here needs escaping.
std::string_view parameter(std::string_view target, const std::string& name) {
  const std::size_t at = std::min(target.find("?" + name + "="), target.find("&" + name + "="));
  if (at == target.npos) return {};
  target.remove_prefix(at + name.size() + 2);
  return target.substr(0, target.find('&'));
}

HttpServer::Response health(bool must_be_ready, const std::string& state) {
  const bool is_fine = must_be_ready ? state == "serving" : state != "stuck";
  return {is_fine ? 200 : 503, (state == "serving" ? "ok" : state) + "\n"};
}

}  // namespace

ControlPort::ControlPort(const std::string& host, int port, proto::ControlAddress identity,
                         StatusSource source)
    : source_(std::move(source)),
      token_(random_token()),
      server_(host, port, std::bind_front(&ControlPort::route, this)) {
  identity.set_address(server_.address());
  identity.set_port(server_.port());
  identity.set_token(token_);
  try {
    touched_file_ = file_ = std::make_shared<ControlFile>(identity);
    touch_file_later();
  } catch (const std::exception& error) {
    spdlog::warn("`stoker status` will not find this daemon: {}", error.what());
  }
}

void ControlPort::touch_file_later() {
  const auto touch = [this] {
    if (const auto file = touched_file_.lock()) file->touch();
    touch_file_later();
  };
  server_.post(touch, ControlFile::kTouchEvery);
}

std::string ControlPort::address() const {
  return fmt::format("{}:{}", server_.address(), server_.port());
}

void ControlPort::route(const HttpServer::Request& request, const HttpServer::Respond& respond) {
  const std::string path = request.target.substr(0, request.target.find('?'));
  if (path == "/healthz" || path == "/readyz") {
    const bool must_be_ready = path == "/readyz";
    if (!is_open_) return respond(health(must_be_ready, "starting"));
    return with_status(false, [=](const proto::JobStatus& job) {
      respond(health(must_be_ready, job.daemons(0).state()));
    });
  }
  if (!equal_secrets(request.authorization, "Bearer " + token_) &&
      !equal_secrets(parameter(request.target, "token"), token_)) {
    return respond({401, "this route needs the daemon's token; see `stoker status --url`\n"});
  }
  if (path == "/") return respond({200, kPage, "text/html; charset=utf-8"});
  if (path != "/v1/status" && path != "/metrics") {
    return respond({404, "the routes are /, /healthz, /readyz, /v1/status and /metrics\n"});
  }
  const std::string_view scope = parameter(request.target, "scope");
  const bool of_whole_job = scope == "job";
  if (!of_whole_job && !scope.empty() && scope != "node") {
    return respond({400, "scope must be node or job\n"});
  }
  if (!is_open_) return respond({503, "the daemon is starting\n"});
  with_status(of_whole_job, [=](const proto::JobStatus& job) {
    if (path == "/metrics") {
      respond({200, to_metrics(job), "text/plain; version=0.0.4; charset=utf-8"});
    } else {
      respond({200, (of_whole_job ? to_json(job) : to_json(job.daemons(0))) + "\n",
               "application/json"});
    }
  });
}

void ControlPort::with_status(bool of_whole_job, Use use) {
  Inquiry& inquiry = inquiries_[of_whole_job ? 1 : 0];
  inquiry.waiting.push_back(std::move(use));
  if (inquiry.waiting.size() > kMaxWaiting) inquiry.waiting.pop_front();
  if (!inquiry.is_under_way) inquire(of_whole_job);
}

void ControlPort::inquire(bool of_whole_job) {
  Inquiry& inquiry = inquiries_[of_whole_job ? 1 : 0];
  inquiry.is_under_way = !inquiry.waiting.empty();
  if (!inquiry.is_under_way) return;
  source_(of_whole_job, [=, this, uses = std::exchange(inquiry.waiting, {})](proto::JobStatus job) {
    server_.post([=, this, job = std::move(job)] {
      for (const Use& use : uses) use(job);
      server_.post([=, this] { inquire(of_whole_job); }, kPauseBetweenInquiries);
    });
  });
}

}  // namespace stoker::control
