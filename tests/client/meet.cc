// Each rank offers a value, as it would NCCL's id, and prints the one that the daemons hand back.

#include <cstdio>

#include "stoker/detail/rendezvous.h"

int main(int /*argc*/, char** argv) try {
  namespace detail = stoker::detail;
  const detail::RankInfo self = detail::find_rank(std::nullopt, std::nullopt);
  const std::string value = detail::share_from_first("test", "from-" + std::to_string(self.rank),
                                                     self, std::stoi(argv[1]), std::nullopt,
                                                     stoker::Seconds(std::stod(argv[2])));
  std::printf("%d:%s\n", self.rank, value.c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
