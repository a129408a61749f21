#include "common/failure.h"

#include <new>

#include "common/fail.h"
#include "stoker/error.h"

namespace stoker {

proto::Failure to_failure(const std::exception_ptr& error) {
  proto::Failure failure;
  try {
    std::rethrow_exception(error);
  } catch (const ConfigError& caught) {
    failure.set_kind(proto::Failure::CONFIG);
    failure.set_message(shortened(caught.what()));
  } catch (const SampleError& caught) {
    failure.set_kind(proto::Failure::SAMPLE);
    failure.set_message(shortened(caught.what()));
  } catch (const std::bad_alloc&) {
    failure.set_message("stokerd ran out of memory; give the job more, or lower batch_size");
  } catch (const std::exception& caught) {
    failure.set_message(shortened(caught.what()));
  }
  return failure;
}

std::exception_ptr to_exception(const proto::Failure& failure) {
  switch (failure.kind()) {
    case proto::Failure::CONFIG:
      return std::make_exception_ptr(ConfigError(failure.message()));
    case proto::Failure::SAMPLE:
      return std::make_exception_ptr(SampleError(failure.message()));
    default:
      return std::make_exception_ptr(ServiceError(failure.message()));
  }
}

}  // namespace stoker
