// An input is AWS's config file and its credentials file. No credentials are looked for, since that
// would run the commands that the input names.

#include <cstdlib>

#include "common/location.h"
#include "server/remote/aws_settings.h"
#include "stoker/error.h"
#include "tests/fuzz/memory_file.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  using namespace stoker;
  for (const char* name :
       {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION"}) {
    unsetenv(name);
  }
  const MemoryFile file({data, size});
  setenv("AWS_CONFIG_FILE", file.path().c_str(), 1);
  setenv("AWS_SHARED_CREDENTIALS_FILE", file.path().c_str(), 1);
  setenv("AWS_PROFILE", size % 2 == 0 ? "default" : "lab", 1);
  const remote::AwsSettings settings;
  if (!settings.endpoint.empty() && !is_http_url(settings.endpoint)) std::abort();
  return 0;
} catch (const stoker::ConfigError&) {
  return 0;
}
