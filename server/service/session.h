#pragma once

#include <functional>
#include <memory>

#include "common/channel.h"
#include "server/service/catalog.h"
#include "server/service/errands.h"
#include "server/stream/stream.h"

namespace stoker {

/// One client's connection. Whatever goes wrong in it is told to that client and ends that session
/// alone. With the session go its stream and all slots. For the event loop only.
class Session : public std::enable_shared_from_this<Session> {
 public:
  struct Host {
    Workshop& workshop;
    Catalog& catalog;
    Cluster& cluster;
    /// Lets go of the session, though not before the current callback has returned.
    std::function<void(const std::shared_ptr<Session>&)> forget;
    std::function<void()> stop_service;
  };

  Session(const Host& host, Descriptor socket);

  /// It is one of so many.
  void start(std::size_t connections);
  Stream* stream() const { return stream_.get(); }

 private:
  void await_input();
  void handle(proto::ClientMessage& message);
  void greet(const proto::Hello& hello);
  void describe(proto::Describe request);
  /// `description` has what is known before the dataset is.
  void open_dataset(proto::Describe request, const proto::Description& description);
  Answer answer_later();
  void join(const proto::Join& request);
  std::shared_ptr<const SamplePipeline> pipeline_for(const proto::Pipeline& spec) const;
  Stream& open_stream() const;

  void send(const proto::DaemonMessage& message, Descriptor attached = {});
  void flush();
  void end(const std::exception_ptr& error = nullptr);

  const Host& host_;
  EventLoop::Watch socket_;
  Channel channel_;
  bool greeted_ = false;
  /// A question has been asked and not yet answered.
  bool is_answering_ = false;
  bool awaiting_room_ = false;
  bool ended_ = false;
  Catalog::Store store_;
  std::shared_ptr<Stream> stream_;
  std::shared_ptr<void> meeting_;
};

}  // namespace stoker
