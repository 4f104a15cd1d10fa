package main

import (
	"context"
	"slices"
)

type bench func(context.Context, options, []system) ([]*table, error)

// part is what -parts picks by any of its names.
type part struct {
	names []string
	tuned bool // kafka-tuned takes part
	run   bench
}

var parts = []part{
	{names: []string{"startup"}, run: benchStartup},
	contestPart(setup{nodes: 1}),
	contestPart(setup{nodes: 1, tls: true}),
	contestPart(setup{nodes: 3}),
	klammPart("stored", benchStored),
	klammPart("wide", benchWide),
	klammPart("crowded", benchCrowded),
	klammPart("upkeep", benchUpkeep),
	klammPart("quota", benchQuota),
	tracingPart(1),
	tracingPart(3),
	klammPart("console", benchConsole),
	{names: []string{"failover"}, tuned: true, run: benchFailover},
}

func contestPart(kind setup) part {
	p := part{run: func(ctx context.Context, o options, systems []system) ([]*table, error) {
		return benchWorkloads(ctx, o, systems, kind)
	}}
	for _, w := range workloads {
		if w.setup == kind {
			p.names = append(p.names, w.part)
		}
	}
	return p
}

// klammPart is a part without a rival.
func klammPart(name string, run func(context.Context, options, system) ([]*table, error)) part {
	return part{names: []string{name}, run: func(ctx context.Context, o options, systems []system) ([]*table, error) {
		if len(systems) == 0 || systems[0].name != klamm {
			return nil, nil
		}
		return run(ctx, o, systems[0])
	}}
}

func tracingPart(nodes int) part {
	return klammPart("tracing", func(ctx context.Context, o options, subject system) ([]*table, error) {
		return benchTracing(ctx, o, subject, nodes)
	})
}

func partNames() (names []string) {
	for _, p := range parts {
		for _, name := range p.names {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (p part) runIfChosen(ctx context.Context, o options, systems []system) ([]*table, error) {
	if !slices.ContainsFunc(p.names, func(name string) bool { return slices.Contains(o.parts, name) }) {
		return nil, nil
	}
	if !p.tuned {
		systems = slices.DeleteFunc(slices.Clone(systems), func(s system) bool { return s.name == kafkaTuned })
	}
	return p.run(ctx, o, systems)
}
