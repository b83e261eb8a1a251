//! The events that `--event` asks for, such as page faults. The kernel's sampler takes their samples.

use crate::model::capture::Sample;
use crate::model::metric::{Metric, MetricId, MetricUnit};
use crate::model::sample_table::SampleTable;
use crate::model::time::Slice;
use crate::record::collector::source::{Context, KernelSample, Source};
use crate::record::settings::Settings;
use crate::replay::Process;

struct Events {
    /// Each event's metric, and how many of it the samples stand for.
    metrics: Vec<(MetricId, f64)>,
    samples: SampleTable,
}

pub fn start(settings: &Settings, context: &mut Context) -> Option<Box<dyn Source>> {
    let metrics = settings.events.iter().map(|event| Metric::new(&event.name, MetricUnit::Count, &event.name));
    let metrics = metrics.map(|metric| (context.replay.builder.metrics.add(metric), 0.0)).collect();
    Some(Box::new(Events { metrics, samples: SampleTable::default() }))
}

impl Source for Events {
    fn add_kernel_sample(&mut self, sample: &KernelSample, process: &mut Process, context: &mut Context) {
        let Some((metric, sampled)) = sample.event.map(|index| &mut self.metrics[index]) else { return };
        let period = sample.raw.period.unwrap_or(1) as f64;
        *sampled += period;
        let unwound = context.replay.unwind_sample(&sample.raw, &mut process.space);
        if !unwound.is_in_the_runtime {
            let stack = context.replay.stack_of_sample(&sample.raw, unwound, &mut process.space);
            let slice = Some(Slice::at(context.clock.seconds_at(sample.nanoseconds)));
            self.samples.add(Sample { slice, ..Sample::of_events(sample.thread, stack, *metric, period) });
        }
    }

    /// The kernel's count is exact, and the periods of the samples are only as good as its forecast of the next.
    fn finish(&mut self, context: &mut Context) {
        let totals = context.sampler.as_ref().map_or(Vec::new(), |sampler| sampler.event_totals());
        for (&(metric, sampled), total) in self.metrics.iter().zip(totals) {
            for sample in self.samples.samples().filter(|sample| sample.metric == metric) {
                context.replay.builder.add(if total > 0.0 { sample.scaled(total / sampled) } else { sample });
            }
        }
    }
}
