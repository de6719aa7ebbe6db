// Drives pytorch_peer/ in a process of its own. A message is a line of JSON, and its tensors follow it as raw bytes.
#include "peers/peers.hpp"

#include "gpu/contender.hpp"
#include "pytorch_script.hpp"

#include <nlohmann/json.hpp>

#include <cstdlib>
#include <cstring>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace primlet::perf {
namespace {

using nlohmann::json;

class python_process {
public:
    explicit python_process(const std::string& isa) {
        const char* const chosen = std::getenv("PRIMLET_PERF_PYTHON");
        const std::string python = chosen != nullptr ? chosen : "python3";
        spawn(python, isa);
        std::string failure;
        try {
            version_ = receive().at("version");
            return;
        } catch (const std::exception& error) {
            failure = error.what();
        }
        stop();
        refuse(python, " cannot run PyTorch: ", failure, ". Set PRIMLET_PERF_PYTHON to a Python that has it");
    }

    python_process(const python_process&) = delete;
    python_process& operator=(const python_process&) = delete;
    ~python_process() { stop(); }

    [[nodiscard]] const std::string& version() const { return version_; }

    void send(const json& message) const {
        const std::string line = message.dump() + '\n';
        send_bytes(line.data(), line.size());
    }

    [[nodiscard]] json receive() const {
        std::string line;
        for (char letter = 0; letter != '\n'; line += letter)
            receive_bytes(&letter, 1);
        json reply = json::parse(line);
        if (reply.contains("error"))
            skip(reply["error"].get<std::string>());
        return reply;
    }

    void send_bytes(const void* data, std::size_t size) const {
        for (std::size_t done = 0; done < size;)
            done += moved(::send(socket_, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL));
    }

    void receive_bytes(void* data, std::size_t size) const {
        for (std::size_t done = 0; done < size;)
            done += moved(recv(socket_, static_cast<char*>(data) + done, size - done, 0));
    }

private:
    static std::size_t moved(ssize_t bytes) {
        if (bytes <= 0)
            throw std::runtime_error("the PyTorch process ended");
        return bytes;
    }

    void spawn(const std::string& python, const std::string& isa) {
        std::array<int, 2> ends{};
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
            refuse("cannot connect to Python: ", std::strerror(errno));
        socket_ = ends[0];
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO); // Ours may be JSON.
        std::vector<const char*> arguments{python.c_str(), "-c", pytorch_script, isa.c_str()};
        arguments.insert(arguments.end(), pytorch_modules.begin(), pytorch_modules.end());
        arguments.push_back(nullptr);
        const int failure =
            posix_spawnp(&child_, python.c_str(), &actions, nullptr, const_cast<char**>(arguments.data()), environ);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
        if (failure != 0) {
            close(socket_);
            refuse("cannot start ", python, ": ", std::strerror(failure),
                   ". Set PRIMLET_PERF_PYTHON to a Python that has PyTorch");
        }
    }

    void stop() const {
        close(socket_);
        waitpid(child_, nullptr, 0);
    }

    int socket_ = -1;
    pid_t child_ = 0;
    std::string version_;
};

std::unique_ptr<python_process> python;

class pytorch_peer final : public contender {
public:
    pytorch_peer(const problem& work, const stream& on)
        : op_(work.describe()), operands_(work.operands()), threads_(on.threads()), where_(on.engine()) {}

    [[nodiscard]] std::string implementation() const override {
        return text(is_gpu(where_) && op_["op"] == "cast_transpose" ? "compiled" : "eager", " (", python->version(),
                    ")");
    }

    void bind(const std::vector<tensor_set>& sets) override {
        first_ = &sets.front();
        json tensors = json::array();
        for (const auto& [name, arrangement, is_output] : operands_)
            tensors.push_back(
                {{"name", name},
                 {"type", name_of(arrangement.type)},
                 {"shape", arrangement.shape},
                 {"strides", arrangement.strides},
                 {"bytes", first_->at(name).size_bytes()},
                 {"output", is_output},
                 {"rotates", is_gpu(where_) || sets.back().at(name).begin() != first_->at(name).begin()}});
        python->send({{"do", "bind"},
                      {"op", op_},
                      {"threads", threads_},
                      {"device", is_gpu(where_) ? "cuda" + where_.name().substr(4) : "cpu"},
                      {"sets", is_gpu(where_) ? gpu_set_count(operands_) : sets.size()},
                      {"tensors", tensors}});
        for (const operand& tensor : operands_)
            python->send_bytes(first_->at(tensor.name).begin(), first_->at(tensor.name).size_bytes());
        std::ignore = python->receive();
    }

    void run_once() override {
        python->send({{"do", "run"}});
        std::ignore = python->receive();
        for (const operand& tensor : operands_)
            if (tensor.is_output)
                python->receive_bytes(first_->at(tensor.name).begin(), first_->at(tensor.name).size_bytes());
    }

    double time_round(const round_request& request) override {
        python->send({{"do", "time"},
                      {"warm", request.warm_seconds},
                      {"timed", request.timed_seconds},
                      {"fresh", request.fresh_input}});
        return python->receive().at("seconds");
    }

private:
    json op_;
    std::vector<operand> operands_;
    int threads_;
    engine where_;
    const tensor_set* first_ = nullptr;
};

} // namespace

void start_pytorch(const std::string& isa) { python = std::make_unique<python_process>(isa); }

std::unique_ptr<contender> make_pytorch_peer(const problem& work, stream& on) {
    return std::make_unique<pytorch_peer>(work, on);
}

} // namespace primlet::perf
