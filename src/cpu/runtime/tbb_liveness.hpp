// Notices when oneTBB can no longer be called. A forked child has its state but not its threads, one of which may have
// held a lock. At exit, its statics are destroyed.
#pragma once

namespace primlet::cpu {

bool may_call_tbb();

/// Whether this process was forked from one in which oneTBB may have had workers.
bool tbb_workers_are_lost();

/// Call it before anything that may start a worker.
void note_tbb_use();

} // namespace primlet::cpu
