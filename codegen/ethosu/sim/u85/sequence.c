// The rules of a U85 that tie a kernel to those before it: chains, and accumulators that are kept. A simulator that
// runs one kernel at a time would give the right values for a stream that breaks them, and the hardware would not.
#include "codegen/ethosu/sim/u85/u85.h"

static bool same_extent(EthosuExtent a, EthosuExtent b) {
    return a.height == b.height && a.width == b.width && a.depth == b.depth;
}

// Accumulators

static bool check_accumulators(const Leftovers *left, const Operation *kernel) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work, *before = &left->work;
    bool keeps = work->accumulator_start == ETHOSU_START_KEPT,
         leaves = work->maps[ETHOSU_OFM].storage == ETHOSU_NOWHERE;
    if (keeps && !left->has_accumulators)
        return fault(site, "keeps accumulators, but the kernel before it has left none");
    if (!keeps && left->has_accumulators)
        return fault(site, "does not keep the accumulators that the kernel before it has left");
    if ((keeps || leaves) && work_block_count(work) > 1)
        return fault(site, "a kernel that keeps or leaves accumulators must be a single block");
    if (!keeps) return true;
    bool agrees = same_extent(work->ofm, before->ofm) && work->block.height == before->block.height &&
                  work->block.width == before->block.width && work->accumulator == before->accumulator &&
                  (same_extent(work->micro_block, before->micro_block) || work_is_pool(before, ETHOSU_POOL_NONE));
    return agrees || fault(site, "keeps the accumulators of a kernel with another shape, block, micro-block or width");
}

// Chains

static bool check_fresh(const CommandWalk *walk, EthosuCommand id) {
    const DecodedCommand *command = walk->registers[id];
    return command->offset >= walk->leftovers.offset ||
           fault(&walk->site, "%s must be written afresh before the first kernel of a chain", command->info->name);
}

static bool check_first_member(const CommandWalk *walk, const Operation *kernel) {
    const EthosuWork *work = &kernel->work;
    if (work->operation == ETHOSU_RESIZE || work_is_pool(work, ETHOSU_POOL_NONE))
        return fault(&kernel->site, "cannot begin a chain");
    for (int role = ETHOSU_IFM; role < ETHOSU_OFM; role++) {
        const EthosuMapRegisters *registers = &ethosu_map_registers[role];
        if (kernel->operands[role].element_bytes &&
            (!check_fresh(walk, registers->precision) || !check_fresh(walk, registers->zero_point)))
            return false;
    }
    return check_fresh(walk, ETHOSU_OFM_PRECISION);
}

static bool check_link(const Leftovers *left, const Operation *kernel, bool reads_chain) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work;
    if (work->operation != ETHOSU_ELEMENTWISE || !reads_chain)
        return fault(site, "only an elementwise kernel that reads the chain can follow one that writes it");
    if (!same_extent(work->ofm, left->work.ofm) || !same_extent(work->block, left->work.block) ||
        !same_extent(work->micro_block, left->work.micro_block))
        return fault(site, "the kernels of a chain must have one shape, block and micro-block");
    return kernel->blockdep == left->blockdep || fault(site, "BLOCKDEP cannot change within a chain");
}

static bool check_chain_inputs(Leftovers *left, const Operation *kernel, bool *reads_chain) {
    const Site *site = &kernel->site;
    for (int role = ETHOSU_IFM; role < ETHOSU_OFM; role++) {
        const EthosuAccess *map = &kernel->work.maps[role];
        int buffer = kernel->operands[role].region;
        left->memory_inputs += map->storage == ETHOSU_IN_MEMORY;
        if (map->storage != ETHOSU_IN_CHAIN) continue;
        *reads_chain = true;
        if (buffer >= left->links) return fault(site, "reads chain buffer %d, which its chain has not written", buffer);
        if (map->element_bytes != left->link_bytes[buffer])
            return fault(site, "reads chain buffer %d with another size of element than it holds", buffer);
        if (map->broadcast.rows || map->broadcast.columns || map->broadcast.channels)
            return fault(site, "an operand from the chain cannot be broadcast");
    }
    return left->memory_inputs <= U85_MAX_CHAIN_INPUTS ||
           fault(site, "a chain reads at most %d feature maps from memory", U85_MAX_CHAIN_INPUTS);
}

static bool follow_kernel(CommandWalk *walk, const Operation *kernel) {
    Leftovers *left = &walk->leftovers;
    const EthosuWork *work = &kernel->work;
    const Operand *ofm = &kernel->operands[ETHOSU_OFM];
    bool is_link = left->links > 0, writes_chain = work->maps[ETHOSU_OFM].storage == ETHOSU_IN_CHAIN,
         reads_chain = false;
    if (!is_link) left->memory_inputs = 0;
    if (!check_accumulators(left, kernel) || !check_chain_inputs(left, kernel, &reads_chain)) return false;
    if (is_link ? !check_link(left, kernel, reads_chain) : writes_chain && !check_first_member(walk, kernel))
        return false;
    if ((is_link || writes_chain) && work_reorders(work))
        return fault(&kernel->site, "a chain cannot transpose or reverse");
    if (writes_chain && left->links == ETHOSU_MAX_LINKS)
        return fault(&kernel->site, "a chain has at most four kernels");
    if (writes_chain && ofm->region != left->links)
        return fault(&kernel->site, "must write chain buffer %d, not %d", left->links, ofm->region);
    if (writes_chain && ofm->element_bytes > 4)
        return fault(&kernel->site, "a chain buffer cannot hold 64-bit elements");

    if (!is_link) {
        left->work = *work;
        left->blockdep = kernel->blockdep;
    }
    if (writes_chain) left->link_bytes[left->links] = ofm->element_bytes;
    left->links = writes_chain ? left->links + 1 : 0;
    left->has_accumulators = work->maps[ETHOSU_OFM].storage == ETHOSU_NOWHERE;
    left->offset = kernel->site.command->offset;
    for (int i = 0; (is_link || writes_chain) && i < U85_LOST_REGISTERS; i++)
        walk->registers[u85_lost_in_chain[i]] = NULL;
    return true;
}

bool u85_follow(CommandWalk *walk, const Operation *operation) {
    EthosuCommand id = operation->site.command->id;
    if (command_is_kernel(id)) return follow_kernel(walk, operation);
    if (id == ETHOSU_BRANCH)
        return fault(&walk->site, "the simulator does not follow branches, as what decides one is not known");
    if (id == ETHOSU_STOP && walk->leftovers.has_accumulators)
        return fault(&walk->site, "the accumulators that the last kernel has left are lost");
    return !walk->leftovers.links || id == ETHOSU_DMA_WAIT ||
           fault(&walk->site, "cannot stand between the kernels of a chain");
}
