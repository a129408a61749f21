// Serves a folder on loopback with a delay before each answer: far_server FOLDER MILLISECONDS.
// It prints its port. It shares the cores with the loader that is measured, so it does little: GET
// and HEAD, with ranges and ETags, which is enough for the clients of S3 too.

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "common/descriptor.h"

namespace stoker {
namespace {

bool answer(int socket, const std::string& request, const std::string& folder) {
  const std::size_t start = request.find(' ') + 1;
  const std::string path = request.substr(start, request.find_first_of(" ?", start) - start);
  const Descriptor file(open((folder + path).c_str(), O_RDONLY));
  struct stat found{};
  std::string head = "HTTP/1.1 404 Not Found\r\n";
  off_t first = 0;
  off_t last = -1;
  if (path.find("..") == std::string::npos && file && fstat(file.get(), &found) == 0 &&
      S_ISREG(found.st_mode)) {
    last = found.st_size - 1;
    head = "HTTP/1.1 200 OK\r\n";
    if (const char* range = strcasestr(request.c_str(), "\nrange: bytes=")) {
      std::sscanf(std::strchr(range, '='), "=%ld-%ld", &first, &last);
      last = std::min(last, found.st_size - 1);
      head = fmt::format("HTTP/1.1 206 Partial Content\r\nContent-Range: bytes {}-{}/{}\r\n", first,
                         last, found.st_size);
    }
    head += fmt::format("ETag: \"{}-{}\"\r\n", found.st_mtime, found.st_size);
    head += "Last-Modified: Sat, 01 Jan 2000 00:00:00 GMT\r\n";
  }
  head += fmt::format("Content-Length: {}\r\n\r\n", last + 1 - first);
  if (request.starts_with("HEAD")) last = -1;
  if (send(socket, head.data(), head.size(), first <= last ? MSG_MORE : 0) < 0) return false;
  while (first <= last) {
    if (sendfile(socket, file.get(), &first, last + 1 - first) <= 0) return false;
  }
  return true;
}

void serve(const Descriptor& socket, const std::string& folder, std::chrono::milliseconds delay) {
  std::array<char, 8192> part{};
  std::string request;
  for (ssize_t got = 0; (got = read(socket.get(), part.data(), part.size())) > 0;) {
    if (!request.append(part.data(), got).ends_with("\r\n\r\n")) continue;
    std::this_thread::sleep_for(delay);
    if (!answer(socket.get(), std::exchange(request, {}), folder)) return;
  }
}

}  // namespace
}  // namespace stoker

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  const stoker::Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size_bytes = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  const int on = 1;
  setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (argc != 3 || bind(listener.get(), generic, size_bytes) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0 ||
      getsockname(listener.get(), generic, &size_bytes) != 0) {
    return EXIT_FAILURE;
  }
  fmt::print("{}\n", ntohs(address.sin_port));
  std::fflush(stdout);
  while (stoker::Descriptor socket{accept(listener.get(), nullptr, nullptr)}) {
    std::thread(stoker::serve, std::move(socket), std::string(argv[1]),
                std::chrono::milliseconds(std::atoi(argv[2])))
        .detach();
  }
} catch (const std::exception&) {
  return EXIT_FAILURE;
}
