package envoy

import (
	"fmt"
	"unicode/utf8"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A lenientCodec takes strings that are not UTF-8. Envoy copies a header's bytes
// into one as they are, and lets a request pass when its call fails.
type lenientCodec struct{ encoding.CodecV2 }

func (c lenientCodec) Unmarshal(data mem.BufferSlice, v any) error {
	err := c.CodecV2.Unmarshal(data, v)
	if message, ok := v.(proto.Message); ok && err != nil {
		return proto.Unmarshal(escapeStrings(data.Materialize(), message.ProtoReflect().Descriptor()), message)
	}
	return err
}

// escapeStrings returns a message with each stray byte in its strings written as
// %XX, as it would be in a path. What it cannot read it leaves as it is.
func escapeStrings(wire []byte, of protoreflect.MessageDescriptor) (out []byte) {
	for len(wire) > 0 {
		number, kind, size := protowire.ConsumeField(wire)
		if size < 0 {
			break
		}
		field, whole := of.Fields().ByNumber(number), wire[:size]
		wire = wire[size:]
		if field == nil || kind != protowire.BytesType {
			out = append(out, whole...)
			continue
		}
		_, _, tag := protowire.ConsumeTag(whole)
		value, _ := protowire.ConsumeBytes(whole[tag:])
		if field.Kind() == protoreflect.MessageKind {
			value = escapeStrings(value, field.Message())
		} else if field.Kind() == protoreflect.StringKind {
			value = escapeText(value)
		}
		out = protowire.AppendBytes(append(out, whole[:tag]...), value)
	}
	return append(out, wire...)
}

func escapeText(text []byte) (out []byte) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			out = fmt.Appendf(out, "%%%02X", text[0])
		} else {
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
	return out
}
