// Package tracing carries one OpenTelemetry trace across the queue and the table, as W3C traceparent text.
package tracing

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Header is the name under which a traceparent travels.
const Header = "traceparent"

// Tracer starts spans. The zero Tracer starts none, and costs nothing.
type Tracer struct{ tracer trace.Tracer }

// New returns the zero Tracer for a nil provider.
func New(provider trace.TracerProvider) Tracer {
	if provider == nil {
		return Tracer{}
	}
	return Tracer{provider.Tracer("github.com/hookonce/hookonce")}
}

// Span is a span, or nothing when tracing is off.
type Span struct{ span trace.Span }

// Start begins a span under parent, which is a traceparent, or under the span of ctx if that is empty.
func (t Tracer) Start(ctx context.Context, parent, name string, kind trace.SpanKind) (context.Context, Span) {
	if t.tracer == nil {
		return ctx, Span{}
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{Header: parent})
	ctx, span := t.tracer.Start(ctx, name, trace.WithSpanKind(kind))
	return ctx, Span{span}
}

// Set adds the attribute "hookonce.NAME". The value must hold no payload and no address.
func (s Span) Set(name, value string) {
	if s.span != nil {
		s.span.SetAttributes(attribute.String("hookonce."+name, value))
	}
}

// End ends the span. It records that there was an error but not its text, which can name a person.
func (s Span) End(err error) {
	if s.span == nil {
		return
	}
	if err != nil {
		s.span.SetStatus(codes.Error, "")
	}
	s.span.End()
}

// Parent returns the traceparent of the span in ctx, or "" if there is none.
func Parent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[Header]
}
