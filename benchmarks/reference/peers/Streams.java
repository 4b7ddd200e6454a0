// Kafka Streams with datasketches-java and MOA's adaptive tree. Tallies live in memory, and go to a
// persistent store before each commit. The one argument is the `Orders` of tally.py.

import com.fasterxml.jackson.core.*;
import com.fasterxml.jackson.databind.*;
import com.yahoo.labs.samoa.instances.*;
import java.io.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import moa.classifiers.trees.HoeffdingAdaptiveTree;
import moa.core.Utils;
import org.apache.datasketches.common.ArrayOfStringsSerDe;
import org.apache.datasketches.frequencies.ItemsSketch;
import org.apache.datasketches.kll.KllDoublesSketch;
import org.apache.datasketches.memory.Memory;
import org.apache.datasketches.theta.*;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.*;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.*;
import org.msgpack.jackson.dataformat.MessagePackFactory;

public class Streams {
    static JsonNode orders;
    static JsonFactory parsers;
    static InstancesHeader header;
    static boolean sketches, model;
    static long unread, dueMs, checkpointBeganMs;
    static final Map<String, Integer> columns = new HashMap<>();
    static final List<Tally> tallies = new ArrayList<>();
    static final CompletableFuture<Void> done = new CompletableFuture<>();
    static final ArrayOfStringsSerDe TEXT = new ArrayOfStringsSerDe();

    record Key(long minute, String site) implements Serializable {}

    record Head(long seen, long right, ArrayList<Key> keys) implements Serializable {}

    static class Cell {
        final Union users = SetOperation.builder().setLogNominalEntries(number("theta_lg_k")).buildUnion();
        KllDoublesSketch amounts = KllDoublesSketch.newHeapInstance(number("kll_k"));
        ItemsSketch<String> items = new ItemsSketch<>(1 << number("frequent_lg_k"));
        boolean changed;
    }

    /** One partition's sketches and tree. */
    static class Tally implements Processor<byte[], byte[], Void, Void> {
        final Map<Key, Cell> cells = new HashMap<>();
        HoeffdingAdaptiveTree tree;
        long seen, saved, right, treeDueMs = System.currentTimeMillis() + millis("save_tree_every_s");
        ProcessorContext<Void, Void> context;
        KeyValueStore<String, byte[]> store;

        public void init(ProcessorContext<Void, Void> context) {
            this.context = context;
            store = context.getStateStore("tallies");
            if (store.get("head") != null) {
                restore();
            }
            if (store.get("tree") != null) {
                tree = (HoeffdingAdaptiveTree) read("tree");
            } else if (model) {
                tree = new HoeffdingAdaptiveTree();
                tree.prepareForUse();
                tree.setModelContext(header);
            }
            tallies.add(this);
            context.schedule(Duration.ofMillis(100), PunctuationType.WALL_CLOCK_TIME, now -> {
                if (dueMs > 0 && now >= dueMs) {
                    checkpoint();
                }
            });
        }

        public void process(Record<byte[], byte[]> record) {
            long ts = 0;
            String user = null, site = null, item = null;
            double amount = 0;
            double[] row = new double[columns.size()];
            try (JsonParser parser = parsers.createParser(record.value())) {
                parser.nextToken();
                while (parser.nextToken() == JsonToken.FIELD_NAME) {
                    String field = parser.currentName();
                    boolean isText = parser.nextToken() == JsonToken.VALUE_STRING;
                    Integer column = columns.get(field);
                    if (column != null) {
                        row[column] = isText
                                ? header.attribute(column).indexOfValue(parser.getText())
                                : parser.getDoubleValue();
                    } else if (sketches) {
                        switch (field) {
                            case "ts" -> ts = parser.getLongValue();
                            case "user" -> user = parser.getText();
                            case "site" -> site = parser.getText();
                            case "item" -> item = parser.getText();
                            case "amount" -> amount = parser.getDoubleValue();
                        }
                    }
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            if (sketches) {
                Cell cell = cells.computeIfAbsent(new Key(ts / 60_000, site), key -> new Cell());
                cell.users.update(user);
                cell.amounts.update(amount);
                cell.items.update(item);
                cell.changed = true;
            }
            if (model) {
                Instance instance = new DenseInstance(1, row);
                instance.setDataset(header);
                right += Utils.maxIndex(tree.getVotesForInstance(instance)) == instance.classValue() ? 1 : 0;
                tree.trainOnInstance(instance);
            }
            seen++;
            if (dueMs == 0) {
                dueMs = System.currentTimeMillis() + intervalMs();
            }
            if (--unread == 0) {
                checkpoint();
                done.complete(null);
            }
        }

        /** A commit covers every task of the thread, so all are saved first. */
        void checkpoint() {
            checkpointBeganMs = System.currentTimeMillis();
            dueMs = 0; // the next record, which comes after the commit, sets it
            tallies.stream().filter(tally -> tally.seen > tally.saved).forEach(Tally::save);
            context.commit();
        }

        void save() {
            cells.forEach((key, cell) -> {
                if (cell.changed) {
                    store.put(key + "users", cell.users.getResult(false, null).toByteArray());
                    store.put(key + "amounts", cell.amounts.toByteArray());
                    store.put(key + "items", cell.items.toByteArray(TEXT));
                    cell.changed = false;
                }
            });
            write("head", new Head(seen, right, new ArrayList<>(cells.keySet())));
            if (seen >= number("events") / number("partitions") || System.currentTimeMillis() >= treeDueMs) {
                write("tree", tree);
                treeDueMs = System.currentTimeMillis() + millis("save_tree_every_s");
            }
            saved = seen;
        }

        void write(String key, Object value) {
            var bytes = new ByteArrayOutputStream();
            try (var output = new ObjectOutputStream(bytes)) {
                output.writeObject(value);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            store.put(key, bytes.toByteArray());
        }

        Object read(String key) {
            try (var input = new ObjectInputStream(new ByteArrayInputStream(store.get(key)))) {
                return input.readObject();
            } catch (IOException | ClassNotFoundException error) {
                throw new IllegalStateException(error);
            }
        }

        void restore() {
            Head head = (Head) read("head");
            seen = saved = head.seen();
            right = head.right();
            unread -= seen;
            for (Key key : head.keys()) {
                Cell cell = new Cell();
                cell.users.union(Memory.wrap(store.get(key + "users")));
                cell.amounts = KllDoublesSketch.heapify(Memory.wrap(store.get(key + "amounts")));
                cell.items = ItemsSketch.getInstance(Memory.wrap(store.get(key + "items")), TEXT);
                cells.put(key, cell);
            }
        }
    }

    static int number(String name) {
        return orders.get(name).asInt();
    }

    static long millis(String name) {
        return (long) (orders.get(name).asDouble() * 1000);
    }

    /** As `Orders.interval_after`. */
    static long intervalMs() {
        boolean isPatient = checkpointBeganMs > 0 && !orders.get("is_live").asBoolean();
        long checkpointMs = isPatient ? System.currentTimeMillis() - checkpointBeganMs : 0;
        long patienceMs = Math.min(checkpointMs * number("work_for_each_saving_second"), 30_000);
        return Math.max(millis("save_every_s"), patienceMs);
    }

    static String text(String name) {
        return orders.get(name).asText();
    }

    static void declareFeatures() {
        var values = IntStream.rangeClosed(0, 20).mapToObj(value -> "v" + value).toList();
        var attributes = new ArrayList<Attribute>();
        for (JsonNode feature : orders.get("features")) {
            String name = feature.asText();
            boolean isText = orders.get("fields").get(name).asText().equals("text");
            attributes.add(isText ? new Attribute(name, values) : new Attribute(name));
        }
        attributes.add(new Attribute("label", List.of("no", "yes")));
        attributes.forEach(attribute -> columns.put(attribute.name(), columns.size()));
        header = new InstancesHeader(new Instances("events", attributes, 0));
        header.setClassIndex(attributes.size() - 1);
    }

    static void report() {
        long amounts = 0, items = 0, learned = 0, right = 0;
        for (Tally tally : tallies) {
            for (Cell cell : tally.cells.values()) {
                amounts += cell.amounts.getN();
                items += cell.items.getStreamLength();
            }
            learned += model ? (long) tally.tree.trainingWeightSeenByModel() : 0;
            right += tally.right;
        }
        System.out.println(new ObjectMapper()
                .valueToTree(Map.of("amounts", amounts, "items", items, "learned", learned, "right", right)));
    }

    public static void main(String[] arguments) throws Exception {
        orders = new ObjectMapper().readTree(arguments[0]);
        unread = number("events");
        sketches = orders.get("sketches").asBoolean();
        model = !orders.get("features").isEmpty();
        if (model) {
            declareFeatures();
        }
        parsers = text("format").equals("msgpack")
                ? new MessagePackFactory()
                : JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();
        var store = Stores.keyValueStoreBuilder(
                        Stores.persistentKeyValueStore("tallies"), Serdes.String(), Serdes.ByteArray());
        var bytes = Serdes.ByteArray().deserializer();
        var topology = new Topology()
                .addSource("events", bytes, bytes, text("topic"))
                .addProcessor("count", Tally::new, "events")
                .addStateStore(store, "count");
        var settings = new Properties();
        settings.put("application.id", text("name"));
        settings.put("bootstrap.servers", text("broker"));
        settings.put("state.dir", text("folder"));
        settings.put("commit.interval.ms", Integer.MAX_VALUE); // only `checkpoint` commits
        settings.put("max.poll.records", 10_000);
        settings.put("buffered.records.per.partition", 20_000);
        settings.put("max.request.size", number("largest_record"));
        settings.put("buffer.memory", 2L * number("largest_record"));
        try (var streams = new KafkaStreams(topology, settings)) {
            streams.setUncaughtExceptionHandler(error -> {
                done.completeExceptionally(error);
                return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
            });
            streams.start();
            done.get();
        }
        report();
    }
}
