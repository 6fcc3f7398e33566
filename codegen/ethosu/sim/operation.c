// Walks through a stream, and has its generation's decoder turn the registers into operations.
#include "codegen/ethosu/sim/operation.h"

#include "codegen/ethosu/sim/decoder.h"
#include "codegen/ethosu/sim/registers.h"

void read_addressing(CommandWalk *walk, Operation *kernel, EthosuMapRole role) {
    const EthosuMapRegisters *registers = &ethosu_map_registers[role];
    Operand *map = &kernel->operands[role];
    map->name = registers->name;
    map->region = parameter(walk, registers->region);
    map->width0 = parameter(walk, registers->width0_m1) + 1;
    map->height0 = parameter(walk, registers->height0_m1) + 1;
    map->height1 = parameter(walk, registers->height1_m1) + 1;
    for (int tile = 0; tile < ETHOSU_TILES; tile++) map->base[tile] = address(walk, registers->base[tile]);
    map->stride_y = address(walk, registers->stride_y);
    map->stride_x = address(walk, registers->stride_x);
    map->stride_c = address(walk, registers->stride_c);
    // Each layout ignores one of the two.
    if (map->bricks) map->stride_x = ETHOSU_BRICK * map->element_bytes;
    else map->stride_c = ETHOSU_BRICK * map->element_bytes;
    EthosuAccess *access = &kernel->work.maps[role];
    access->storage = ETHOSU_IN_MEMORY;
    access->region = map->region;
    access->element_bytes = map->element_bytes;
    access->bricks = map->bricks;
    access->stride_x = map->stride_x;
    access->alignment = common_alignment(ETHOSU_ALIGNMENT, map->base[0] | (map->extent.height > 1 ? map->stride_y : 0));
}

static bool read_operation(CommandWalk *walk, Operation *operation) {
    const DecodedCommand *command = walk->site.command;
    if (command->id == ETHOSU_IRQ) return fault(&walk->site, "the driver takes an interrupt before STOP for an error");
    if (command->id == ETHOSU_STOP && command->parameter != ETHOSU_STOP_PARAMETER)
        return fault(&walk->site, "needs the mask 0x%x", ETHOSU_STOP_PARAMETER);
    bool is_kernel = command_is_kernel(command->id);
    if (!is_kernel && command->id != ETHOSU_DMA_START) return true;
    const Decoder *decoder = site_decoder(&walk->site);
    walk->unset = NULL;
    if (!(is_kernel ? decoder->read_kernel(walk, operation) : decoder->read_dma(walk, operation))) return false;
    if (walk->unset) return fault(&walk->site, "needs %s, which the stream has not set", walk->unset);
    return is_kernel ? decoder->kernel_is_legal(operation) : decoder->dma_is_legal(operation);
}

CommandWalk walk_start(Context *ctx, const EthosuProgram *program, const DecodedCall *call) {
    return (CommandWalk){.site = {ctx, program, call}};
}

bool walk_next(CommandWalk *walk, Operation *operation) {
    int words = 0;
    while (walk->next < walk->site.call->commands.count) {
        const DecodedCommand *command = walk->site.command = &walk->site.call->commands.items[walk->next++];
        words += command_words(command);
        if (command->info->format == ETHOSU_FORMAT_OPERATION) {
            *operation = (Operation){.site = walk->site, .words = words};
            walk->failed = !read_operation(walk, operation);
            const Decoder *decoder = site_decoder(&walk->site);
            if (decoder->follow && !walk->failed) walk->failed = !decoder->follow(walk, operation);
            if (walk->failed) walk->leftovers = (Leftovers){0};
            return !walk->failed;
        }
        walk->registers[command->id] = command;
    }
    return false;
}

// Chains

static bool feeds_chain(const Operation *kernel) {
    return kernel->work.maps[ETHOSU_OFM].storage == ETHOSU_IN_CHAIN;
}

bool chain_add(KernelChain *chain, const Operation *kernel) {
    if (chain->count && !feeds_chain(chain_last(chain))) chain->count = 0;
    ASSERT(chain->count <= ETHOSU_MAX_LINKS);
    chain->members[chain->count++] = *kernel;
    return !feeds_chain(kernel);
}

EthosuWork chain_work(const KernelChain *chain) {
    EthosuWork work = chain->members[0].work;
    work.maps[ETHOSU_OFM] = chain_last(chain)->work.maps[ETHOSU_OFM];
    for (const Operation *member = chain->members + 1; member <= chain_last(chain); member++) {
        const EthosuAccess *maps = member->work.maps;
        work.links[work.link_count++] = (EthosuLink){
            .mode = member->work.mode,
            .input_bytes = maps[ETHOSU_IFM].element_bytes,
            .operand = maps[maps[ETHOSU_IFM].storage == ETHOSU_IN_MEMORY ? ETHOSU_IFM : ETHOSU_IFM2],
        };
    }
    return work;
}
