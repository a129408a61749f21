#include "client/cli/control_client.h"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>

#include "common/environment.h"
#include "common/fail.h"

namespace stoker {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;

namespace {

std::string host_to_ask(const proto::ControlAddress& daemon) {
  const auto address = asio::ip::make_address(daemon.address());
  if (address.is_loopback() && daemon.host() != host_name()) {
    const std::string there = daemon.slurm_job().empty()
                                  ? "ssh " + daemon.host()
                                  : "srun --overlap -N1 -n1 --jobid=" + daemon.slurm_job();
    fail<ServiceError>(
        "service '{}' listens only within {}; ask there, as with `{} stoker status`, or start it "
        "with --control 0.0.0.0:0",
        daemon.service(), daemon.host(), there);
  }
  if (!address.is_unspecified()) return daemon.address();
  if (daemon.host() != host_name()) return daemon.host();
  // Not "localhost": in the other address family, anyone could hold that port and get the token.
  return address.is_v4() ? "127.0.0.1" : "::1";
}

}  // namespace

std::string page_url(const proto::ControlAddress& daemon) {
  const std::string host = host_to_ask(daemon);
  return fmt::format("http://{}:{}/?token={}",
                     host.find(':') == host.npos ? host : "[" + host + "]", daemon.port(),
                     daemon.token());
}

std::string ask_control_port(const proto::ControlAddress& daemon, const char* route) {
  const std::string host = host_to_ask(daemon);
  asio::io_context context;
  beast::tcp_stream stream(context);
  stream.expires_after(std::chrono::seconds(5));
  // Only asynchronous calls heed the deadline, so each is started and then run to its end.
  beast::error_code error;
  const auto note = [&](beast::error_code result, auto... /*size*/) { error = result; };
  const auto finish = [&] {
    context.restart();
    context.run();
    if (!error) return;
    fail<ServiceError>("rank {} of service '{}' does not answer on {}:{}: {}", daemon.rank(),
                       daemon.service(), host, daemon.port(), error.message());
  };

  using asio::ip::tcp;
  const tcp family = asio::ip::make_address(daemon.address()).is_v4() ? tcp::v4() : tcp::v6();
  const auto endpoints = tcp::resolver(context).resolve(family, host, std::to_string(daemon.port()),
                                                        tcp::resolver::numeric_service, error);
  finish();
  stream.async_connect(endpoints, note);
  finish();
  http::request<http::empty_body> request(http::verb::get, route, 11);
  request.set(http::field::host, host);
  request.set(http::field::authorization, "Bearer " + daemon.token());
  http::async_write(stream, request, note);
  finish();
  beast::flat_buffer buffer;
  http::response<http::string_body> response;
  http::async_read(stream, buffer, response, note);
  finish();
  if (response.result() != http::status::ok) {
    fail<ServiceError>("rank {} of service '{}' answered {}: {}", daemon.rank(), daemon.service(),
                       response.result_int(),
                       response.body().substr(0, response.body().find('\n')));
  }
  return response.body();
}

}  // namespace stoker
