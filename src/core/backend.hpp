// What a backend implements. The API layer knows backends only through these classes.
#pragma once

#include "core/operation.hpp"

#include <memory>
#include <string>

namespace primlet::core {

class engine;

struct buffer_release {
    void operator()(std::byte* memory) const { release(memory, device); }

    void (*release)(std::byte* memory, int device);
    int device;
};

/// Memory on an engine.
using buffer = std::unique_ptr<std::byte[], buffer_release>;

/// The scales, zero points or offsets in a pack.
struct held_values {
    primlet_slot kind; ///< One of value_kinds.
    tensor_desc desc;
};

struct packed_weights {
    primlet_slot source; ///< Which of its packer's tensors it holds.
    tensor_desc desc;
    fixed_vector<held_values, 3> values{};
    dims groups{};        ///< Those of the values, if it holds any.
    std::string layout{}; ///< Names the engine and the kernels that can read it.
    std::size_t bytes = 0;
    std::byte* data = nullptr;
    buffer owned{}; ///< Null if the data is the caller's.
};

/// Calls that a stream has recorded.
class graph {
public:
    virtual ~graph() = default;
    virtual void replay() const = 0;
};

class stream {
public:
    explicit stream(std::shared_ptr<const engine> owner) : owner_(std::move(owner)) {}
    virtual ~stream() = default;

    [[nodiscard]] const engine& owner() const { return *owner_; }
    [[nodiscard]] virtual int threads() const = 0;
    [[nodiscard]] virtual void* native() const { return nullptr; }

    /// Whether work is being recorded into a graph, rather than run.
    [[nodiscard]] virtual bool is_capturing() const { return false; }
    virtual void begin_capture();
    [[nodiscard]] virtual std::unique_ptr<const graph> end_capture();
    virtual void wait() = 0;

    /// Copies between this engine's memory and the host's, in any direction, and waits for the copy.
    virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

    /// At least `bytes` of the stream's own scratch, which may hold anything.
    std::byte* reserve_scratch(std::size_t bytes);

private:
    /// Replaces `scratch` and its size, or leaves both if it throws.
    virtual void grow_scratch(buffer& scratch, std::size_t& bytes, std::size_t needed);

    std::shared_ptr<const engine> owner_;
    buffer scratch_{};
    std::size_t scratch_bytes_ = 0;
};

/// One execution of a primitive.
struct call {
    stream& on;
    const arguments& args;
    std::string* plan; ///< Set while tracing: receives what the backend decided.

    /// `bytes` of aligned scratch: the caller's if it passed any, else the stream's. Take it before writing anything.
    [[nodiscard]] std::byte* scratch(std::size_t bytes) const;
};

/// The alignment of scratch. A caller's scratch may be unaligned, so a bound includes this much to spare.
constexpr std::size_t scratch_alignment = 64;

/// An operation bound to an engine's kernels. Immutable.
class primitive {
public:
    virtual ~primitive() = default;

    [[nodiscard]] virtual const operation& op() const = 0;
    [[nodiscard]] virtual std::string implementation() const = 0;

    /// The most that a call asks of call::scratch, for inputs up to `largest`.
    [[nodiscard]] virtual std::size_t scratch_bound(const signature& largest, int threads) const = 0;

    virtual void execute(const call& current) const = 0;

    // These three are only for operations with a packable parameter.

    /// The bytes of a pack, of which only the source, the descriptor and the values are known yet.
    [[nodiscard]] virtual std::size_t packed_size(const packed_weights& packed) const;

    /// Fills its data, and sets its layout and groups.
    virtual void pack(stream& on, const arguments& args, packed_weights& packed) const;

    /// Writes those of its tensors that are in `args`, where the weights are always PRIMLET_ARG_WEIGHTS.
    virtual void unpack(stream& on, const packed_weights& packed, const arguments& args) const;
};

class engine : public std::enable_shared_from_this<engine> {
public:
    virtual ~engine() = default;

    [[nodiscard]] virtual const std::string& name() const = 0;
    [[nodiscard]] virtual const std::string& model() const = 0;
    [[nodiscard]] virtual const char* isa() const = 0;
    [[nodiscard]] virtual std::int64_t query(primlet_property property) const = 0;

    /// Aligned to at least scratch_alignment, and never null.
    [[nodiscard]] virtual buffer allocate(std::size_t bytes) const = 0;

    /// The same, in memory that both the host and the engine can reach.
    [[nodiscard]] virtual buffer allocate_pinned(std::size_t bytes) const { return allocate(bytes); }

    [[nodiscard]] virtual std::unique_ptr<stream> create_stream(const primlet_stream_desc& desc) const = 0;
    [[nodiscard]] virtual std::unique_ptr<primitive> create_primitive(std::unique_ptr<const operation> op) const = 0;
};

/// The base of a backend's primitive for the operation `Op`.
template <class Op>
class primitive_for : public primitive {
public:
    explicit primitive_for(std::unique_ptr<const operation> op) : op_(std::move(op)) {}

    [[nodiscard]] const Op& op() const final { return static_cast<const Op&>(*op_); }

private:
    std::unique_ptr<const operation> op_;
};

} // namespace primlet::core

/// The C handle is defined here, since the checks of a call look inside it.
struct primlet_packed_weights : primlet::core::packed_weights {
    std::shared_ptr<const primlet::core::engine> engine;
    std::shared_ptr<const primlet::core::primitive> packer;
    std::vector<primlet_operand> tensors; ///< The weights come first.
};
