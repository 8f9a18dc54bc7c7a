"""The schedule as the engine reads it: see engine/dispatch.hpp."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from convloom.errors import ModelError
from convloom.network.geometry import ceil_div
from convloom.planner.tiled import isa
from convloom.planner.tiled.hardware.sizes import Hardware
from convloom.planner.tiled.ir.frame import Strip
from convloom.planner.tiled.ir.program import Map
from convloom.planner.tiled.schedule.fields import max_count, pass_fields
from convloom.planner.tiled.schedule.records import Pass, PassSchedule, TileLoad, Transfer


class InstructionStream:
    """A pass's own instructions come first, then its store's, then those of the loads that start during it.

    So an instruction that waits for room in its queue only waits for passes that are already under way. The loads
    that a pass has yet to take when it waits for the next one's instructions all fit their FIFO.
    Empty groups follow the schedule's own, up to `group_count` in all.
    """

    def __init__(
        self, hardware: Hardware, schedule: PassSchedule, first_words: Mapping[Map, int], group_count: int
    ) -> None:
        self._hardware, self._first_words = hardware, first_words
        self._widths = hardware.datapath.queues(hardware.weight_ports)
        self.queues = list(self._widths)
        self.max_count, self.max_count_layer = hardware.maps.depth + 1, schedule.passes[0].layer
        self._rows: list[list[int]] = []
        headers: list[int] = []
        loads, requested, arrived, weights = iter(schedule.loads), 0, 0, range(0)
        groups = [*schedule.groups, *[range(0)] * (group_count - len(schedule.groups))]
        for group in groups:
            first, passes = len(self._rows), schedule.passes[group.start : group.stop]
            weights = range(weights.stop, weights.stop + sum(len(pass_.prefetched) for pass_ in passes))
            self._weights(weights)
            for pass_ in passes:
                self._pass(pass_)
                arrived += pass_.loads
                while requested < arrived:
                    load = next(loads)
                    self._load(load)
                    requested += load.beats
            for queue in self.queues:  # zeros end each process
                self._append(queue, [], hardware.datapath.pass_instructions if queue == "compute" else 1)
            words = isa.INSTRUCTION_FIELDS + 1
            headers += [2 * len(groups) + first * words, (len(self._rows) - first) * words]
        rows = np.array(self._rows, np.int64)
        limit = 1 << (hardware.datapath.field_bits - 1)
        if np.abs(rows).max() >= limit:
            raise ModelError(
                "the model is too large for the tiled engine",
                cause=f"a port's words and a pass's cycles are each limited to {limit:,}",
                remedy="use a smaller input size, or a larger board",
            )
        self.words = np.concatenate([headers, rows.ravel()]).astype("<i4")

    def _append(self, queue: str, values: Sequence[int], count: int = 1) -> None:
        """As so many instructions, filled up with zeros."""
        assert len(values) <= count * self._widths[queue]
        for index in range(count):
            fields = values[index * isa.INSTRUCTION_FIELDS : (index + 1) * isa.INSTRUCTION_FIELDS]
            self._rows.append(
                [self.queues.index(queue), *fields, *[0] * (isa.INSTRUCTION_FIELDS - len(fields))]
            )

    def _weights(self, words: range) -> None:
        beats = self._hardware.slice_beats
        burst = isa.BurstFields(burst_words=len(words) * beats, first_word=words.start * beats)
        for port in range(self._hardware.weight_ports if words else 0):
            self._append(f"weights{port}", burst.values())

    def _pass(self, pass_: Pass) -> None:
        datapath = self._hardware.datapath
        fields, runs, extras = pass_fields(self._hardware, pass_)
        self._count(pass_.layer, max_count(fields.work.addressing, runs, extras))
        parts: list[isa.Fields] = [fields, *runs]
        if datapath.has_extras:
            parts += [*[isa.RunFields.unused()] * (datapath.runs - len(runs)), extras]
        values = [value for part in parts for value in part.values()]
        self._append("compute", values, datapath.pass_instructions)
        if pass_.lookup_entries and pass_.work and (table := pass_.work.operation.lookup) is not None:
            self._append("compute", table.tolist(), ceil_div(len(table), isa.INSTRUCTION_FIELDS))
        if pass_.work and (store := pass_.work.store):
            (blocks, rows, columns), nest = map(len, store.region), fields.work.addressing
            self._count(pass_.layer, blocks, rows * columns // self._hardware.array.banks + 1)
            serialize = isa.StoreFields(
                store_words=store.region.words,
                last_store_column=(rows if nest.wraps_rows else 1) * columns - 1,
                last_store_lane=nest.pixel_lanes - 1,
            )
            self._append("serialize", serialize.values())
            self._transfer("write", store)

    def _count(self, layer: str, *counts: int) -> None:
        if max(counts) > self.max_count:
            self.max_count, self.max_count_layer = max(counts), layer

    def _transfer(self, queue: str, transfer: Transfer) -> None:
        map, (blocks, rows, columns) = transfer
        offset = (blocks.start * map.height + rows.start) * map.width + columns.start
        (planes, lines), beats = transfer.bursts, self._hardware.beats(map)
        destination = isa.Destination.TO_WIDE_MAP if map.planes > 1 else isa.Destination.TO_MAP
        fields = isa.TransferFields(
            burst_words=transfer.region.words // (planes * lines) * beats,
            first_word=self._first_words[map.storage] + offset * beats,
            lines=lines,
            line_step=map.width * beats,
            planes=planes,
            plane_step=map.height * map.width * beats,
            destination=isa.Destination.TO_RESULTS
            if map in self._hardware.program.result_maps
            else destination,
        )
        self._append(queue, fields.values())

    def _load(self, load: TileLoad) -> None:
        program, (map, region) = self._hardware.program, load.transfer
        from_frame, pixels = map is program.frame_map, len(region.rows) * len(region.columns)
        block_size = self._hardware.array.block_addresses(map, pixels)
        self._count(load.layer, len(region.blocks))
        fields = isa.LoadFields(
            loads=load.beats,
            from_frame=from_frame,
            load_address=load.address,
            last_load=load.beats // (len(region.blocks) * map.planes) - 1,
            last_vector=(program.frame.vectors if from_frame else map.planes) - 1,
            vector_step=block_size if from_frame else block_size - block_size // map.planes,
        )
        self._append("address", fields.values())
        if load.strip:
            self._strip(load.strip)
        else:
            self._transfer("maps", load.transfer)

    def _strip(self, strip: Strip) -> None:
        frame, rows = self._hardware.program.frame, strip.rows
        inside = frame.picture_rows(strip)
        fields = isa.RearrangeFields(
            rearrange_cycles=frame.iterations(strip),
            rows_above=inside.start - frame.padded_rows(strip).start,
            rows_inside=len(inside),
            continues_strip=strip.continues,
        )
        self._append("rearrange", fields.values())
        if camera := frame.camera:
            parts = {"resize": camera.steps(rows)} | dict.fromkeys(camera.planes, camera.reading_steps(rows))
            for queue, steps in parts.items():
                if steps:
                    self._append(
                        queue, isa.ResizeFields(row_steps=len(steps), first_row_step=steps.start).values()
                    )
        elif inside:
            self._stored_rows(inside)

    def _stored_rows(self, rows: range) -> None:
        frame = self._hardware.program.frame
        strip = isa.TransferFields(
            burst_words=len(rows) * frame.row_words,
            first_word=rows.start * frame.row_words,
            lines=1,
            line_step=0,
            planes=1,
            plane_step=0,
            destination=0,
        )
        self._append(frame.ports[0].name, strip.values())
        if frame.nv12:
            # Each chroma row is read for both of its luma rows; a strip may start or end with only one of them.
            head, tail, words = rows.start % 2, rows.stop % 2, frame.row_words
            pairs = (len(rows) - head - tail) // 2
            parts = (rows.start // 2, 1, head), ((rows.start + 1) // 2, 2, pairs), (rows.stop // 2, 1, tail)
            for row, repeats, count in parts:
                if count:
                    chroma = replace(
                        strip,
                        burst_words=words,
                        first_word=row * words,
                        lines=repeats,
                        planes=count,
                        plane_step=words,
                    )
                    self._append("chroma", chroma.values())
