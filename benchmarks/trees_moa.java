import com.yahoo.labs.samoa.instances.Instance;
import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.FileOutputStream;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import moa.classifiers.Classifier;
import moa.options.ClassOption;
import moa.streams.ArffFileStream;

/**
 * Arguments: a MOA learner, an ARFF file, a delay in rows, and a file for the votes. Before it learns a row, the
 * learner votes on it and on the row `delay` later. Prints the CPU seconds without those later votes.
 */
public class TreesMoa {
    public static void main(String[] arguments) throws Exception {
        var stream = new ArffFileStream(arguments[1], -1);
        stream.prepareForUse();
        var rows = new ArrayList<Instance>();
        while (stream.hasMoreInstances()) rows.add(stream.nextInstance().getData());
        var learner = (Classifier) ClassOption.cliStringToObject(arguments[0], Classifier.class, null);
        learner.prepareForUse();
        learner.setModelContext(stream.getHeader());
        int delay = Integer.parseInt(arguments[2]), size = rows.size();
        var votes = new double[2 * size][0];
        var clock = ManagementFactory.getThreadMXBean();
        long spent = -clock.getCurrentThreadCpuTime();
        for (int row = 0; row < size; row++) {
            if (delay > 0 && row + delay < size) {
                spent += clock.getCurrentThreadCpuTime();
                votes[size + row + delay] = learner.getVotesForInstance(rows.get(row + delay));
                spent -= clock.getCurrentThreadCpuTime();
            }
            votes[row] = learner.getVotesForInstance(rows.get(row));
            learner.trainOnInstance(rows.get(row));
        }
        System.out.println((spent + clock.getCurrentThreadCpuTime()) / 1e9);
        try (var file = new DataOutputStream(new BufferedOutputStream(new FileOutputStream(arguments[3])))) {
            for (double[] vote : votes)
                for (double share : Arrays.copyOf(vote, stream.getHeader().numClasses())) file.writeDouble(share);
        }
    }
}
